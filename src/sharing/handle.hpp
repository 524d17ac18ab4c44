// The bytes of a cistern_ipc_handle. They never leave the host, so they are in its byte order.
#pragma once

#include <cistern/ipc.h>

#include <array>

namespace cistern::sharing {

// It covers the handle, the messages of wire.hpp, the table and the seats. Every version has the
// handle's first two fields where they are.
inline constexpr uint32_t protocol_version = 2;

// In one share. An importer takes memory for each before it has mapped any.
inline constexpr uint32_t most_pages = uint32_t{1} << 22;

using Token = std::array<uint64_t, 2>;  // random

// A place in the exporter's table, and what it holds for as long as something lasts.
struct Stamp {
    uint64_t slot;
    uint64_t generation;
};

// What an importer maps: the run of pages, or the segment, around some blocks.
struct ShareFacts {
    std::array<char, 16> family;
    std::array<unsigned char, 16> device_uuid;
    uint64_t host;
    uint64_t process;
    Token endpoint;
    Token secret;
    Stamp stamp;
    uint64_t address;  // in the exporter
    uint64_t size;
    uint32_t kind;
    uint32_t page_count;  // 0 for a segment

    [[nodiscard]] uint32_t part_count() const { return page_count == 0 ? 1 : page_count; }
};

struct Handle {
    std::array<char, 4> magic;
    uint32_t version;
    ShareFacts share;
    Stamp block;
    uint64_t block_offset;  // in the share
    uint64_t block_size;
    std::array<uint64_t, 10> unused;
    uint64_t pointer_offset;  // in the block
    uint64_t checksum;        // last, so that it shows a handle that was cut short
};

static_assert(sizeof(Handle) == sizeof(cistern_ipc_handle));

// For the block's start.
Handle make_handle(const ShareFacts &share, Stamp block, size_t block_offset, size_t block_size);

// From a handle for the block's start, one for an address inside it.
void write_handle(const Handle &for_start, size_t offset, cistern_ipc_handle &bytes);

// Throws Error as validate does.
Handle read_handle(const cistern_ipc_handle &bytes);

// Throws Error unless it is a whole handle of this version.
void validate(const Handle &handle);

}  // namespace cistern::sharing
