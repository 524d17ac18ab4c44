// Allocating, freeing and looking up blocks.
#include <algorithm>
#include <map>

#include "src/cli/check/checks.hpp"

namespace cistern::cli {
namespace {

// Around each power of two, where size classes change. They add up to under 9 times the largest.
std::vector<size_t> awkward_sizes(size_t largest) {
    std::vector<size_t> sizes{1};
    for (size_t power = 4; power <= largest; power *= 2) {
        sizes.insert(sizes.end(), {power - 1, power, power + 1, power + power / 3});
    }
    return sizes;
}

void expect_aligned(const void *block, size_t size, size_t alignment) {
    if (address_of(block) % alignment == 0) return;
    fail(formatted("the block of %zu bytes at %p is not aligned to %zu", size, block, alignment));
}

void refuse_bad_frees(Trial &trial, size_t size) {
    char *before = trial.alloc(size);
    char *freed = trial.alloc(size);
    char *after = trial.alloc(size);
    trial.paint(before, size, 1);
    trial.paint(after, size, 2);
    trial.release(freed);
    void *stream = trial.new_stream();
    const auto refuse = [stream](void *ptr, const std::string &action) {
        must_refuse(cistern_free(ptr), CISTERN_UNKNOWN_POINTER, action);
        must_refuse(cistern_free_async(ptr, stream), CISTERN_UNKNOWN_POINTER,
                    action + " on a stream");
    };
    refuse(freed, "a second free");
    for (const size_t offset : {size_t{1}, size_t{16}, size_t{256}, size / 2, size - 1}) {
        if (offset != 0 && offset < size) refuse(before + offset, "a free of a block's inside");
    }
    char *beyond = after + usable_size(after);
    if (!find_block(beyond)) refuse(beyond, "a free of an address that was never given out");

    for (const uint64_t seed : {3U, 4U}) trial.paint(trial.alloc(size), size, seed);
    trial.expect_paint(before, size, 1, "after a refused free");
    trial.expect_paint(after, size, 2, "after a refused free");
}

void refuse_bad_requests(Trial &trial) {
    // The core refuses the first two itself. The others are the largest that reach a pool.
    constexpr std::pair<size_t, size_t> requests[]{{SIZE_MAX, 0},
                                                   {SIZE_MAX - 4 * kib, 8 * kib},
                                                   {SIZE_MAX / 4, 0},
                                                   {SIZE_MAX / 4, SIZE_MAX / 8 + 1},
                                                   {SIZE_MAX / 16, 0}};
    for (const auto &[size, alignment] : requests) {
        void *block = nullptr;
        const std::string action = formatted("a request for %zu bytes", size);
        const cistern_status status = cistern_alloc(trial.pool(), size, alignment, &block);
        if (status != CISTERN_INVALID_ARGUMENT) must_refuse(status, CISTERN_OUT_OF_MEMORY, action);
        if (block != nullptr) fail(action + " failed, but left a pointer");
    }
    trial.alloc(1);
}

}  // namespace

void check_allocation(Trial &trial) {
    const bool touchable = trial.info().kind != CISTERN_MEMORY_DEVICE;
    for (const size_t size : trial.two_sizes()) {
        char *block = trial.alloc(size);
        if (touchable) std::fill_n(static_cast<volatile char *>(block), size, 1);
        trial.release(block);
    }
}

void check_alignment(Trial &trial) {
    trial.alloc(1);
    for (size_t alignment = 0; alignment <= trial.fitted(4 * mib, 16);
         alignment = std::max(size_t{1}, 2 * alignment)) {
        for (const size_t size : {size_t{24}, trial.fitted(70 * kib, 16)}) {
            for (char *block : {trial.alloc(size, alignment), trial.alloc(size, alignment)}) {
                expect_aligned(block, size, std::max(alignment, trial.default_alignment()));
                trial.paint(block, size, 1);
                trial.release(block);
            }
        }
    }
}

void check_overlap(Trial &trial) {
    std::map<char *, size_t> blocks;
    std::vector<size_t> sizes = awkward_sizes(trial.fitted(mib, 64));
    // In the later rounds, blocks of other sizes go into the holes of the one before.
    for (size_t round = 0; round < 3; ++round) {
        for (const size_t size : sizes) blocks.emplace(trial.alloc(size), size);
        const char *previous = nullptr;
        uintptr_t previous_end = 0;
        for (const auto &[block, size] : blocks) {
            if (address_of(block) < previous_end) {
                fail(formatted("the live blocks at %p and %p overlap",
                               static_cast<const void *>(previous), static_cast<void *>(block)));
            }
            previous = block;
            previous_end = address_of(block) + std::max(size, usable_size(block));
        }
        size_t place = 0;
        for (auto entry = blocks.begin(); entry != blocks.end();) {
            const bool stays = ++place % 3 == 0;
            if (!stays) trial.release(entry->first);
            entry = stays ? std::next(entry) : blocks.erase(entry);
        }
        std::reverse(sizes.begin(), sizes.end());
    }
}

void check_integrity(Trial &trial) {
    trial.needs_contents();
    std::vector<size_t> sizes = awkward_sizes(trial.fitted(256 * kib, 64));
    sizes.push_back(trial.fitted(9 * mib, 8) + 1);
    std::vector<char *> blocks;
    const auto add = [&](size_t index) {
        blocks[index] = trial.alloc(sizes[index]);
        trial.paint(blocks[index], usable_size(blocks[index]), index);
    };
    const auto verify = [&](const char *when) {
        for (size_t index = 0; index < blocks.size(); ++index) {
            trial.expect_paint(blocks[index], usable_size(blocks[index]), index, when);
        }
    };
    blocks.resize(sizes.size());
    for (size_t index = 0; index < sizes.size(); ++index) add(index);
    verify("while others were allocated and written");
    for (size_t index = 0; index < sizes.size(); index += 2) trial.release(blocks[index]);
    for (size_t index = 0; index < sizes.size(); index += 2) add(index);
    verify("while others were freed and reused");
}

void check_zeroing(Trial &trial) {
    trial.needs_contents();
    for (const size_t size : trial.two_sizes()) {
        char *dirty = trial.alloc(size + 1);
        trial.paint(dirty, usable_size(dirty), 1);
        trial.release(dirty);
        void *block = nullptr;
        trial.must_allocate(cistern_alloc_zeroed(trial.pool(), size + 1, 0, &block), size + 1);
        expect_bytes(trial.adopt(block), Bytes(usable_size(block)), "a zeroed block is not zero");
    }
}

void check_realloc(Trial &trial) {
    trial.needs_contents();
    void *block = nullptr;
    size_t old_size = 0;
    for (const size_t wanted : {size_t{10}, size_t{11}, 5 * kib, 3 * mib, 200 * kib, size_t{33}}) {
        const size_t size = trial.fitted(wanted, 8);
        void *const old_block = block;
        trial.must_allocate(cistern_realloc(trial.pool(), size, 0, &block), size);
        trial.forget(old_block);
        trial.expect_paint(trial.adopt(block), std::min(old_size, size), old_size, "in a realloc");
        trial.paint(block, size, size);
        old_size = size;
    }
    void *const kept = block;
    if (cistern_realloc(trial.pool(), SIZE_MAX / 4, 0, &block) == CISTERN_OK || block != kept) {
        fail("a realloc that cannot succeed did not leave the block as it was");
    }
    trial.expect_paint(block, old_size, old_size, "in a failed realloc");
}

void check_query(Trial &trial) {
    for (const size_t wanted : {size_t{1}, size_t{700}, 64 * kib, 64 * kib + 1, 5 * mib}) {
        const size_t size = trial.fitted(wanted, 16);
        char *const blocks[]{trial.alloc(size), trial.alloc(size), trial.alloc(size)};
        char *block = blocks[1];
        const size_t usable = usable_size(block);
        if (usable < size) fail(formatted("a block of %zu bytes has a size of %zu", size, usable));
        const size_t offsets[]{0, usable / 2, usable - 1};
        for (const size_t offset : offsets) {
            const std::optional<cistern_block_info> found = find_block(block + offset);
            if (found && found->base == block && found->size == usable) continue;
            fail(formatted("a query at byte %zu of a block of %zu finds %s", offset, usable,
                           found ? "another start or size" : "no block"));
        }
        trial.release(block);
        if (std::any_of(std::begin(offsets), std::end(offsets),
                        [block](size_t offset) { return find_block(block + offset); })) {
            fail(formatted("a query still finds a freed block of %zu bytes", size));
        }
        trial.release(blocks[0]);
        trial.release(blocks[2]);
    }
}

void check_misuse(Trial &trial) {
    for (const size_t size : trial.two_sizes()) refuse_bad_frees(trial, size);
    refuse_bad_requests(trial);
    must_refuse(cistern_pool_close(trial.pool()), CISTERN_BUSY, "a close with live blocks");
}

}  // namespace cistern::cli
