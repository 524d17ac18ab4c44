// Checkpoint files: as they come, with their checksums mended, and with their totals mended too.
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <vector>

#include "src/migration/images/checksum.hpp"
#include "test/fuzz/fuzzer.hpp"

namespace cistern::test {
namespace {

using migration::checksum_of;

// Offsets and sizes, as docs/reference/formats.md has them.
constexpr size_t block_count_at = 16;
constexpr size_t label_bytes_at = 24;
constexpr size_t data_bytes_at = 32;
constexpr size_t index_checksum_at = 40;
constexpr size_t checksum_at = 48;
constexpr size_t header_bytes = 56;
constexpr size_t version_at = 8;
constexpr size_t size_in_entry_at = 8;
constexpr size_t label_bytes_in_entry_at = 48;

// Enough for a heap's large blocks, and under one slice.
constexpr size_t most_mended_bytes = size_t{256} << 10;

uint64_t get(const std::string &file, size_t at) {
    uint64_t word = 0;
    std::memcpy(&word, &file[at], sizeof word);
    return word;
}

void put(std::string &file, size_t at, uint64_t word) {
    std::memcpy(&file[at], &word, sizeof word);
}

void mend_checksums(std::string &file) {
    const uint64_t data_bytes = get(file, data_bytes_at);
    if (data_bytes <= file.size() - header_bytes) {
        const size_t start = file.size() - data_bytes;
        if (data_bytes != 0 && start >= header_bytes + 8)
            put(file, start - 8, checksum_of(&file[start], data_bytes));
        put(file, index_checksum_at, checksum_of(&file[header_bytes], start - header_bytes));
    }
    put(file, checksum_at, checksum_of(file.data(), checksum_at));
}

// Makes the header and the length agree with the entries.
void mend_totals(std::string &file) {
    const size_t entry_bytes = file[version_at] == 1 ? 56 : 64;
    const uint64_t count =
        std::min(get(file, block_count_at), (file.size() - header_bytes) / entry_bytes);
    const size_t entries_end = header_bytes + count * entry_bytes;
    uint64_t data_bytes = 0;
    uint64_t label_bytes = 0;
    for (size_t at = header_bytes; at < entries_end; at += entry_bytes) {
        data_bytes += get(file, at + size_in_entry_at);
        label_bytes += get(file, at + label_bytes_in_entry_at);
    }
    put(file, block_count_at, count);
    put(file, data_bytes_at, data_bytes);
    put(file, label_bytes_at, label_bytes);
    if (std::max(data_bytes, label_bytes) <= most_mended_bytes)
        file.resize(entries_end + label_bytes + (data_bytes == 0 ? 0 : 8) + data_bytes, 'x');
}

// A file in memory, which leaves nothing behind after a crash.
const char *path_holding(const std::string &bytes) {
    static const int file = memfd_create("checkpoint", 0);
    static const std::string path = "/proc/self/fd/" + std::to_string(file);
    expect(ftruncate(file, 0) == 0 &&
               pwrite(file, bytes.data(), bytes.size(), 0) == static_cast<ssize_t>(bytes.size()),
           "the input can be written");
    return path.c_str();
}

struct Saved {
    const void *address;
    size_t size;
    size_t alignment;
    uint64_t handle;
    std::string label;
};

void note(const cistern_saved_block *block, void *list) {
    static_cast<std::vector<Saved> *>(list)->push_back(
        {reinterpret_cast<const void *>(block->address), block->size, block->alignment,
         block->handle, block->label});
}

size_t live_blocks(cistern_pool *pool) {
    cistern_stats stats{};
    stats.struct_size = sizeof stats;
    expect_ok(cistern_pool_stats(pool, &stats));
    return stats.live_blocks;
}

// Each block is checked, and then freed.
void unload(const std::vector<Saved> &blocks, std::string_view file, const cistern_relocation *map,
            bool is_in_place) {
    for (auto block = blocks.rbegin(); block != blocks.rend(); ++block) {
        void *ptr = nullptr;
        expect_ok(cistern_relocate(map, block->address, &ptr));
        expect(reinterpret_cast<uintptr_t>(ptr) % block->alignment == 0 &&
                   (!is_in_place || ptr == block->address),
               "a block is where it should be");
        expect(file.ends_with({static_cast<const char *>(ptr), block->size}),
               "a block has the file's bytes");
        file.remove_suffix(block->size);
        char label[CISTERN_LABEL_BYTES];
        uint64_t handle = 0;
        expect_ok(cistern_block_get_label(ptr, label));
        if (block->handle != 0) expect_ok(cistern_block_get_handle(ptr, &handle));
        expect(label == block->label && handle == block->handle, "a block has its name");
        expect_ok(cistern_free(ptr));
    }
}

void try_file(const std::string &file) {
    static cistern_pool *const pool = open_pool("os,limit=256MiB");
    const char *path = path_holding(file);
    std::vector<Saved> blocks;
    const cistern_status verdict =
        outcome_of([&] { return cistern_checkpoint_inspect(path, nullptr, note, &blocks); });
    if (verdict != CISTERN_OK) {
        expect(verdict == CISTERN_IO_ERROR || verdict == CISTERN_INVALID_ARGUMENT ||
                   verdict == CISTERN_VERSION_MISMATCH,
               "a refusal has one of the format's statuses");
        expect(std::strstr(cistern_last_error(), path) != nullptr && blocks.empty(),
               "a refusal names the file, and lists nothing");
        expect(cistern_pool_load(pool, path, nullptr, nullptr) == verdict && live_blocks(pool) == 0,
               "a load refuses it too, and changes nothing");
        return;
    }
    for (const bool is_in_place : {false, true}) {
        cistern_relocation *map = nullptr;
        const cistern_status status = outcome_of([&] {
            return cistern_pool_load(pool, path, is_in_place ? "addresses=original" : "", &map);
        });
        expect(status == CISTERN_OK || status == CISTERN_OUT_OF_MEMORY ||
                   (is_in_place && (status == CISTERN_BUSY || status == CISTERN_UNSUPPORTED)),
               "a good file loads if there is room");
        if (status == CISTERN_OK) unload(blocks, file, map, is_in_place);
        cistern_relocation_destroy(map);
        expect(live_blocks(pool) == 0, "a load makes the file's blocks, or none");
    }
}

void fuzz(std::string_view input) {
    std::string file{input};
    try_file(file);
    if (file.size() < header_bytes) return;
    mend_checksums(file);
    if (file != input) try_file(file);
    const std::string tried = file;
    mend_totals(file);
    mend_checksums(file);
    if (file != tried) try_file(file);
}

}  // namespace
}  // namespace cistern::test

CISTERN_FUZZ(cistern::test::fuzz)
