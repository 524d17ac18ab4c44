#include "src/sharing/generations.hpp"

#include "src/sharing/wire.hpp"

namespace cistern::sharing {

Generations::Generations() {
    check_system(table_.create("cistern-generations", file_), "create the table of exports");
}

Stamp Generations::take() {
    if (slots_.are_all_taken(Table::slot_count)) {
        core::check(core::fail(CISTERN_OUT_OF_MEMORY,
                               "a process can have %zu exported blocks and regions; free some",
                               Table::slot_count));
    }
    return {slots_.take(), ++last_generation_};
}

void Generations::give_back(Stamp stamp) {
    hide(stamp);
    slots_.give_back(static_cast<uint32_t>(stamp.slot));
}

}  // namespace cistern::sharing
