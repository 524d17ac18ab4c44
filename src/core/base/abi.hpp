// Structs that cross the ABI start with their size, and either side may know a longer one.
#pragma once

#include <cistern/plugin/pool.h>
#include <cistern/plugin/provider.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "src/core/base/error.hpp"

namespace cistern::core {

// The fields that both sides know; zero for the rest.
template <typename Struct>
Struct read_struct(const Struct *theirs) {
    if (theirs == nullptr) return {};
    size_t size = 0;
    std::memcpy(&size, theirs, sizeof size);
    if (size == sizeof(Struct)) [[likely]]
        return *theirs;
    Struct ours{};
    std::memcpy(&ours, theirs, std::min(size, sizeof ours));
    ours.struct_size = sizeof ours;
    return ours;
}

// For what a program asks, where a field that is passed over would give it something else. Throws.
template <typename Struct>
Struct read_request(const Struct *theirs, const std::string &name, size_t least_bytes) {
    constexpr size_t most_bytes = 4096;
    if (theirs == nullptr) return read_struct(theirs);
    size_t size = 0;
    std::memcpy(&size, theirs, sizeof size);
    if (size < least_bytes || size > most_bytes) {
        throw Error{CISTERN_INVALID_ARGUMENT, "the " + name + "'s struct_size is " +
                                                  std::to_string(size) +
                                                  "; set it to the size of the struct"};
    }
    const auto *bytes = reinterpret_cast<const unsigned char *>(theirs);
    for (size_t at = sizeof(Struct); at < size; ++at) {
        if (bytes[at] != 0)
            throw Error{CISTERN_VERSION_MISMATCH,
                        "the " + name + " sets a field from a later release of Cistern"};
    }
    return read_struct(theirs);
}

// Fills as much of the caller's struct as both sides know.
template <typename Struct>
cistern_status write_struct(Struct *theirs, Struct ours, const char *function) {
    size_t size = 0;
    std::memcpy(&size, theirs, sizeof size);
    if (size >= sizeof ours) [[likely]] {
        *theirs = ours;
        theirs->struct_size = sizeof ours;
        return CISTERN_OK;
    }
    if (size < sizeof size) {
        return fail(CISTERN_INVALID_ARGUMENT,
                    "%s: struct_size is %zu; set it to the size of the struct first", function,
                    size);
    }
    // A copy, so that the usual way need not build the struct in memory first.
    Struct shorter = ours;
    shorter.struct_size = size;
    std::memcpy(theirs, &shorter, size);
    return CISTERN_OK;
}

// A group is a size and then only functions.
template <typename Group>
inline constexpr size_t op_count = (sizeof(Group) - sizeof(size_t)) / sizeof(void (*)());

// An op that a group gains after its first release is optional, so such a group specialises this.
template <typename Group>
inline constexpr size_t required_count = op_count<Group>;

template <>
inline constexpr size_t required_count<cistern_transfer_ops> = 3;
template <>
inline constexpr size_t required_count<cistern_pool_capture_ops> = 3;
template <>
inline constexpr size_t required_count<cistern_pool_placement_ops> = 1;

template <typename Op, typename Group>
Op op_at(const Group &group, size_t index) {
    Op op = nullptr;
    std::memcpy(&op, reinterpret_cast<const char *>(&group) + sizeof(size_t) + index * sizeof op,
                sizeof op);
    return op;
}

template <typename Group>
bool is_complete(const Group &group) {
    for (size_t index = 0; index < required_count<Group>; ++index) {
        if (op_at<void (*)()>(group, index) == nullptr) return false;
    }
    return true;
}

}  // namespace cistern::core
