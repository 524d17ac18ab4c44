// Structs that cross the ABI start with their size, and either side may know a longer one.
#pragma once

#include <algorithm>
#include <cstring>

#include "src/core/error.hpp"

namespace cistern::core {

// The fields that both sides know; zero for the rest.
template <typename Struct>
Struct read_struct(const Struct *theirs) {
    Struct ours{};
    if (theirs == nullptr) return ours;
    size_t size = 0;
    std::memcpy(&size, theirs, sizeof size);
    std::memcpy(&ours, theirs, std::min(size, sizeof ours));
    ours.struct_size = sizeof ours;
    return ours;
}

// Fills as much of the caller's struct as both sides know.
template <typename Struct>
cistern_status write_struct(Struct *theirs, Struct ours, const char *function) {
    size_t size = 0;
    std::memcpy(&size, theirs, sizeof size);
    if (size >= sizeof ours) [[likely]] {
        ours.struct_size = sizeof ours;
        *theirs = ours;
        return CISTERN_OK;
    }
    if (size < sizeof size) {
        return fail(CISTERN_INVALID_ARGUMENT,
                    "%s: struct_size is %zu; set it to the size of the struct first", function,
                    size);
    }
    ours.struct_size = size;
    std::memcpy(theirs, &ours, size);
    return CISTERN_OK;
}

// How much of a group is required. An op that a group gains after its first release is optional, so
// such a group specialises this with that op's offset.
template <typename Group>
inline constexpr size_t required_bytes = sizeof(Group);

// Whether a group, which is a size and then only functions, has all the required ones.
template <typename Group>
bool is_complete(const Group &group) {
    const auto *bytes = reinterpret_cast<const char *>(&group);
    for (size_t offset = sizeof(size_t); offset < required_bytes<Group>;
         offset += sizeof(void (*)())) {
        void (*op)() = nullptr;
        std::memcpy(&op, bytes + offset, sizeof op);
        if (op == nullptr) return false;
    }
    return true;
}

}  // namespace cistern::core
