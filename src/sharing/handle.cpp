#include "src/sharing/handle.hpp"

#include <bit>
#include <cstring>

#include "src/core/base/error.hpp"

namespace cistern::sharing {
namespace {

using core::check;
using core::fail;

constexpr std::array<char, 4> magic{'C', 'S', 'T', 'N'};
constexpr uint64_t odd = 0x9e3779b97f4a7c15;

// Any change to one word changes it. The lanes are for speed, and the last term for write_handle.
uint64_t checksum_of(const Handle &handle) {
    constexpr size_t word_count = offsetof(Handle, pointer_offset) / sizeof(uint64_t);
    std::array<uint64_t, 5> lanes{1, 2, 3, 4, 5};
#pragma GCC unroll 32
    for (size_t index = 0; index < word_count; ++index) {
        uint64_t word = 0;
        std::memcpy(&word, reinterpret_cast<const char *>(&handle) + index * sizeof word,
                    sizeof word);
        uint64_t &lane = lanes[index % lanes.size()];
        lane = std::rotl((lane ^ word) * odd, 29);
    }
    uint64_t sum = 0;
    for (const uint64_t lane : lanes) sum = std::rotl(sum, 13) + lane;
    return sum + handle.pointer_offset * odd;
}

// For memcpy at this size, compilers pick a string instruction that takes longer to start.
template <size_t Size>
void copy_bytes(void *dst, const void *src) {
    constexpr size_t step = 16;
    static_assert(Size % step == 0);
#pragma GCC unroll 16
    for (size_t at = 0; at < Size; at += step)
        std::memcpy(static_cast<char *>(dst) + at, static_cast<const char *>(src) + at, step);
}

bool is_consistent(const Handle &handle) {
    const ShareFacts &share = handle.share;
    return share.size <= SIZE_MAX / 4 && share.page_count <= most_pages &&
           handle.block_size <= share.size &&
           handle.block_offset <= share.size - handle.block_size &&
           handle.pointer_offset < handle.block_size && handle.block.generation != 0 &&
           share.kind >= CISTERN_MEMORY_HOST && share.kind <= CISTERN_MEMORY_MANAGED;
}

}  // namespace

Handle make_handle(const ShareFacts &share, Stamp block, size_t block_offset, size_t block_size) {
    Handle handle{magic, protocol_version, share, block, block_offset, block_size, {}, 0, 0};
    handle.checksum = checksum_of(handle);
    return handle;
}

void write_handle(const Handle &for_start, size_t offset, cistern_ipc_handle &bytes) {
    const std::array<uint64_t, 2> tail{offset, for_start.checksum + offset * odd};
    copy_bytes<sizeof bytes - sizeof tail>(&bytes, &for_start);
    std::memcpy(&bytes.bytes[offsetof(Handle, pointer_offset)], &tail, sizeof tail);
}

Handle read_handle(const cistern_ipc_handle &bytes) {
    Handle handle;
    copy_bytes<sizeof handle>(&handle, &bytes);
    validate(handle);
    return handle;
}

void validate(const Handle &handle) {
    if (handle.magic != magic) {
        check(fail(CISTERN_INVALID_ARGUMENT,
                   "the bytes are no handle; pass what cistern_ipc_export gave"));
    }
    if (handle.version != protocol_version) {
        check(fail(CISTERN_VERSION_MISMATCH,
                   "the handle is of version %u, and this Cistern takes version %u; give both "
                   "processes the same release",
                   handle.version, protocol_version));
    }
    if (handle.checksum != checksum_of(handle) || !is_consistent(handle)) {
        check(fail(CISTERN_INVALID_ARGUMENT,
                   "the handle is damaged or cut short; send all its %zu bytes as they are",
                   sizeof handle));
    }
}

}  // namespace cistern::sharing
