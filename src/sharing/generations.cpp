#include "src/sharing/generations.hpp"

#include "src/platform/memory.hpp"
#include "src/sharing/wire.hpp"

namespace cistern::sharing {

Generations::Generations() {
    void *base = nullptr;
    check_system(platform::create_shared_memory("cistern-generations", sizeof(Table), file_, base),
                 "create the table of exports");
    table_ = static_cast<Table *>(base);
}

Generations::~Generations() {
    platform::unmap_pages(table_, sizeof(Table));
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

TableView::TableView(const platform::Descriptor &file) {
    void *base = nullptr;
    check_system(platform::view_shared_memory(file, sizeof(Table), base),
                 "map the exporter's table");
    table_ = static_cast<Table *>(base);
}

TableView::~TableView() {
    platform::unmap_pages(table_, sizeof(Table));
}

}  // namespace cistern::sharing
