#include "src/migration/relocation.hpp"

#include <cstring>

using namespace cistern::core;

namespace {

cistern_status relocate(const cistern_relocation *map, const void *anchor, const void *old_ptr,
                        void **new_ptr, const char *function) {
    if (map == nullptr) return fail_null(function, "map");
    if (new_ptr == nullptr) return fail_null(function, "new_ptr");
    const auto address = reinterpret_cast<uintptr_t>(anchor);
    const cistern_relocation::Move *move = map->before(address);
    if (old_ptr == nullptr) {
        *new_ptr = nullptr;
    } else if (move != nullptr && address - move->from < move->size) {
        *new_ptr =
            reinterpret_cast<void *>(reinterpret_cast<uintptr_t>(old_ptr) - move->from + move->to);
    } else {
        return fail(
            CISTERN_UNKNOWN_POINTER,
            "%s: %p was in none of the blocks that moved; for a pointer outside its block, give "
            "cistern_relocate_from an address inside",
            function, anchor);
    }
    return CISTERN_OK;
}

}  // namespace

cistern_relocation::cistern_relocation(const cistern::migration::Blocks &blocks,
                                       const std::vector<void *> &addresses) {
    moves.reserve(blocks.size());
    for (size_t index = 0; index < blocks.size(); ++index) {
        const cistern_block_record &old = blocks[index].record;
        moves.push_back({reinterpret_cast<uintptr_t>(old.base), old.size,
                         reinterpret_cast<uintptr_t>(addresses[index])});
    }
}

const cistern_relocation::Move *cistern_relocation::before(uintptr_t address) const {
    const auto later = std::ranges::upper_bound(moves, address, {}, &Move::from);
    return later == moves.begin() ? nullptr : &later[-1];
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
            if (const auto *move = map->before(value);
                move != nullptr && value - move->from <= move->size)
                changes.emplace_back(arguments[index], value - move->from + move->to);
        }
        for (const auto &[place, value] : changes) std::memcpy(place, &value, sizeof value);
    });
}

void cistern_relocation_destroy(cistern_relocation *map) {
    delete map;
}
