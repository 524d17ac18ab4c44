#include "src/migration/relocation.hpp"

#include <cstring>

#include "src/core/block/lookup.hpp"

using namespace cistern::core;

namespace {

cistern_status relocate(const cistern_relocation *map, const void *anchor, const void *old_ptr,
                        void **new_ptr, const char *function) {
    if (map == nullptr) return fail_null(function, "map");
    if (new_ptr == nullptr) return fail_null(function, "new_ptr");
    const auto moved =
        map->moved(reinterpret_cast<uintptr_t>(old_ptr), reinterpret_cast<uintptr_t>(anchor));
    if (old_ptr != nullptr && !moved) {
        return fail(
            CISTERN_UNKNOWN_POINTER,
            "%s: %p was in none of the blocks that moved; for a pointer outside its block, give "
            "cistern_relocate_from an address inside",
            function, anchor);
    }
    *new_ptr = old_ptr == nullptr ? nullptr : reinterpret_cast<void *>(*moved);
    return CISTERN_OK;
}

// Whether it is in a live block that has no part in the move.
bool is_in_other_block(const cistern_relocation &map, uintptr_t address) {
    cistern_block_info block{};
    return locate(reinterpret_cast<void *>(address), block) >= Ownership::live &&
           std::ranges::count(map.moves, reinterpret_cast<uintptr_t>(block.base),
                              &cistern_relocation::Move::to) == 0;
}

uintptr_t translate(const cistern_relocation &map, uintptr_t value, unsigned char meaning,
                    size_t index) {
    const auto inside = map.moved(value, value);
    const auto past_end = map.moved(value, value - 1);
    if (meaning == CISTERN_POINTER_PAST_END) return past_end.value_or(value);
    if (meaning == CISTERN_POINTER_INSIDE || inside == past_end) return inside.value_or(value);
    if (!past_end && !is_in_other_block(map, value - 1)) return *inside;
    if (!inside && !is_in_other_block(map, value)) return *past_end;
    raise(fail(
        CISTERN_INVALID_ARGUMENT,
        "argument %zu, %p, was both the end of one block and the start of the next, and they have "
        "parted; set its is_pointer to CISTERN_POINTER_INSIDE or CISTERN_POINTER_PAST_END",
        index, reinterpret_cast<void *>(value)));
}

}  // namespace

cistern_relocation::cistern_relocation(const cistern::migration::Blocks &blocks,
                                       const std::vector<void *> &addresses) {
    moves.reserve(blocks.size());
    for (size_t index = 0; index < blocks.size(); ++index) {
        const cistern_block_record old = blocks[index];
        moves.push_back({reinterpret_cast<uintptr_t>(old.base), old.size,
                         reinterpret_cast<uintptr_t>(addresses[index])});
    }
}

std::optional<uintptr_t> cistern_relocation::moved(uintptr_t address, uintptr_t anchor) const {
    const auto later = std::ranges::upper_bound(moves, anchor, {}, &Move::from);
    if (later == moves.begin() || anchor - later[-1].from >= later[-1].size) return std::nullopt;
    return address - later[-1].from + later[-1].to;
}

cistern_status cistern_relocate(const cistern_relocation *map, const void *old_ptr,
                                void **new_ptr) {
    return relocate(map, old_ptr, old_ptr, new_ptr, __func__);
}

cistern_status cistern_relocate_from(const cistern_relocation *map, const void *old_anchor,
                                     const void *old_ptr, void **new_ptr) {
    return relocate(map, old_anchor, old_ptr, new_ptr, __func__);
}

// Two arguments may share one variable, so all are read before any is written.
cistern_status cistern_relocate_arguments(const cistern_relocation *map, void *const *arguments,
                                          const unsigned char *is_pointer, size_t count) {
    if (map == nullptr) return fail_null(__func__, "map");
    if (count != 0 && arguments == nullptr) return fail_null(__func__, "arguments");
    if (count != 0 && is_pointer == nullptr) return fail_null(__func__, "is_pointer");
    return guarded_as(__func__, [&] {
        std::vector<std::pair<void *, uintptr_t>> changes;
        for (size_t index = 0; index < count; ++index) {
            if (is_pointer[index] == 0) continue;
            if (arguments[index] == nullptr)
                throw Error{CISTERN_INVALID_ARGUMENT,
                            "argument " + std::to_string(index) +
                                " is NULL, and not the address of a pointer"};
            uintptr_t value = 0;
            std::memcpy(&value, arguments[index], sizeof value);
            changes.emplace_back(arguments[index],
                                 translate(*map, value, is_pointer[index], index));
        }
        for (const auto &[place, value] : changes) std::memcpy(place, &value, sizeof value);
    });
}

void cistern_relocation_destroy(cistern_relocation *map) {
    delete map;
}
