// Allocating, freeing and looking up blocks.
#include <bit>

#include "src/cli/check/checks.hpp"

namespace cistern::cli {
namespace {

void expect_aligned(const Trial &trial, const void *block, size_t size, size_t alignment = 0) {
    alignment = std::max<size_t>(alignment, trial.subject.kind == CISTERN_MEMORY_HOST ? 16 : 256);
    expect(address_of(block) % alignment == 0, "the block of %zu bytes at %p is not aligned to %zu",
           size, block, alignment);
}

// Around each power of two, where size classes change. They add up to under 9 times the largest.
std::vector<size_t> awkward_sizes(size_t largest) {
    std::vector<size_t> sizes;
    for (size_t power = 2; power <= largest; power *= 2)
        sizes.insert(sizes.end(), {power - 1, power, power + 1, power + power / 3});
    return sizes;
}

// Each round adds blocks of its sizes, in the holes of the one before, and frees two in three.
void churn(Trial &trial, bool paints, const std::vector<std::vector<size_t>> &rounds) {
    std::map<void *, size_t> blocks;
    for (const std::vector<size_t> &sizes : rounds) {
        for (const size_t size : sizes) {
            void *block = blocks.emplace(trial.alloc(size), size).first->first;
            if (paints) trial.paint(block, usable_size(block), address_of(block));
        }
        uintptr_t previous_end = 0;
        for (const auto &[block, size] : blocks) {
            const size_t usable = usable_size(block);
            if (paints)
                trial.expect_paint(block, usable, address_of(block), "as others came and went");
            expect(address_of(block) >= previous_end, "two live blocks overlap at %p", block);
            previous_end = address_of(block) + std::max(size, usable);
        }
        size_t place = 0;
        for (const auto &[block, size] : std::map{blocks}) {
            expect_aligned(trial, block, size);
            expect(usable_size(block) >= size, "a block of %zu bytes has a smaller size", size);
            if (++place % 3 != 0) trial.release(blocks.extract(block).key());
        }
    }
}

void refuse_frees(Trial &trial, void *ptr, const std::string &action) {
    must_refuse(cistern_free(ptr), CISTERN_UNKNOWN_POINTER, action);
    for (void *stream : {trial.stream(0), trial.stream(1)})
        must_refuse(cistern_free_async(ptr, stream), CISTERN_UNKNOWN_POINTER,
                    action + " on a stream");
    must_refuse(cistern_realloc(trial.pool(), 10, 0, &ptr), CISTERN_UNKNOWN_POINTER,
                action + " by a realloc");
}

void refuse_bad_frees(Trial &trial, size_t size) {
    const Blocks old{trial.alloc_painted(size, 1), trial.alloc(size), trial.alloc_painted(size, 2)};
    trial.release(old[1]);
    refuse_frees(trial, old[1], "a second free");
    on_threads(1, [&](size_t) {
        must_refuse(cistern_free(old[1]), CISTERN_UNKNOWN_POINTER, "another thread's second free");
    });
    must_refuse(cistern_record_stream(old[1], trial.stream(0)), CISTERN_UNKNOWN_POINTER,
                "recording a stream on a freed block");
    for (const size_t offset : {size_t{1}, size_t{16}, size_t{256}, size / 2, size - 1}) {
        if (offset != 0 && offset < size)
            refuse_frees(trial, old[0] + offset, "a free of a block's inside");
    }
    trial.expect_live(2, usable_size(old[0]) + usable_size(old[2]));
    const Blocks live{old[0], old[2], trial.alloc_painted(size, 3), trial.alloc_painted(size, 4)};
    for (size_t index = 0; index < live.size(); ++index)
        trial.expect_paint(live[index], size, index + 1, "after a refused free");
    trial.release_on(trial.stream(0), live[2]);
    refuse_frees(trial, live[2], "a free after one on a stream");
    trial.release({live[0], live[1], live[3]});
    trial.expect_live(0, 0);
}

void refuse_stray_frees_and_a_close(Trial &trial, size_t size) {
    char *block = trial.alloc_painted(size, 1);
    const size_t usable = usable_size(block);
    for (const uintptr_t distance : {0 - usable, usable, 5 * usable}) {
        void *stray = reinterpret_cast<void *>(address_of(block) + distance);
        expect(block_at(stray).base == nullptr, "a query finds a block that was never given out");
        refuse_frees(trial, stray, "a free of an address that was never given out");
    }
    must_refuse(cistern_pool_close(trial.pool()), CISTERN_BUSY, "a close with live blocks", "live");
    trial.expect_paint(block, size, 1, "in a refused close");
    trial.alloc(size);
    trial.close();
    must_refuse(cistern_free(block), CISTERN_UNKNOWN_POINTER, "a free after the close");
    expect(cistern_pool_of(block) == nullptr, "a closed pool still owns its addresses");
}

// In each way that there is to ask for a block, the request must give this status and no pointer.
void expect_no_block(Trial &trial, size_t size, size_t alignment, cistern_status wanted,
                     const char *word = "") {
    const std::string action = formatted("a request for %zu bytes aligned to %zu", size, alignment);
    for (const auto allocate : {cistern_alloc, cistern_alloc_zeroed, decltype(&cistern_alloc){}}) {
        void *stream = trial.stream(0);
        void *block = &trial;
        cistern_status status =
            allocate != nullptr
                ? allocate(trial.pool(), size, alignment, &block)
                : cistern_alloc_async(trial.pool(), size, alignment, stream, &block);
        // The core itself refuses the largest sizes, as invalid.
        if (status == CISTERN_INVALID_ARGUMENT && wanted == CISTERN_OUT_OF_MEMORY) status = wanted;
        size == 0 ? must(status, "allocate no bytes") : must_refuse(status, wanted, action, word);
        expect(block == nullptr, "%s left a pointer", action.c_str());
    }
}

// Without a limit, a driver may promise pinned or managed memory that does not exist.
void reopen_for_huge_requests(Trial &trial) {
    const size_t limit = kit::align_up(trial.room_bytes(), trial.info().granularity_bytes);
    trial.reopen(trial.is_dear() ? std::optional{limit} : std::nullopt);
}

void refuse_bad_requests(Trial &trial) {
    reopen_for_huge_requests(trial);
    const size_t held_bytes = trial.stats().held_bytes;
    expect_no_block(trial, 0, 4 * kib, CISTERN_OK);
    expect(trial.stats().held_bytes == held_bytes, "a request for no bytes took memory");
    char *kept = trial.alloc_painted(100, 5);
    for (const size_t alignment : {size_t{3}, size_t{24}, 4 * kib + 1, SIZE_MAX})
        expect_no_block(trial, 100, alignment, CISTERN_INVALID_ARGUMENT, "alignment");
    constexpr size_t half = SIZE_MAX / 2 + 1;
    for (const size_t size : {SIZE_MAX, SIZE_MAX - 15, SIZE_MAX / 4, SIZE_MAX / 16})
        expect_no_block(trial, size, 0, CISTERN_OUT_OF_MEMORY);
    for (const auto &[size, alignment] : {std::pair{SIZE_MAX - 4 * kib, 8 * kib},
                                          {SIZE_MAX - mib, 2 * mib},
                                          {half, half},
                                          {SIZE_MAX / 4, half / 4},
                                          {1, half},
                                          {1, half / 4}})
        expect_no_block(trial, size, alignment, CISTERN_OUT_OF_MEMORY);
    trial.expect_live(1, usable_size(kept));
    trial.expect_paint(kept, 100, 5, "in a refused request");
    trial.alloc(trial.fitted(mib, 8));
}

}  // namespace

void check_allocation(Trial &trial) {
    for (const size_t size : trial.two_sizes()) {
        char *block = trial.alloc(size);
        if (trial.subject.kind != CISTERN_MEMORY_DEVICE) {
            pattern(size, 1).copy(block, size);
            trial.expect_paint(block, size, 1, "after the host wrote it");
        }
        trial.release(block);
    }
}

void check_alignment(Trial &trial) {
    trial.alloc(1);
    const size_t largest = trial.subject.kind == CISTERN_MEMORY_MANAGED ? 8 * mib : 64 * mib;
    for (size_t alignment = 0; alignment <= trial.fitted(largest, 16);
         alignment = std::max(size_t{1}, 2 * alignment)) {
        for (const size_t wanted : {size_t{24}, 3 * kib, 70 * kib}) {
            if (alignment > 4 * mib && wanted != 3 * kib) continue;
            const size_t size = trial.fitted(wanted, 16);
            for (char *block : {trial.alloc(size, alignment), trial.alloc(size, alignment)}) {
                expect_aligned(trial, block, size, alignment);
                expect(block_at(block + size - 1).base == block, "a query misses an aligned block");
                trial.paint(block, size, 1);
                trial.release(block);
            }
        }
    }
}

void check_overlap(Trial &trial) {
    const std::vector<size_t> sizes = awkward_sizes(trial.fitted(mib, 64));
    churn(trial, false, {sizes, {sizes.rbegin(), sizes.rend()}, sizes});
}

void check_integrity(Trial &trial) {
    trial.needs_contents();
    std::vector<size_t> sizes = awkward_sizes(trial.fitted(2 * mib, 64));
    sizes.push_back(trial.fitted(std::max(9 * mib, trial.plenty_bytes() / 2), 8) + 1);
    churn(trial, true, {sizes, awkward_sizes(trial.fitted(256 * kib, 64))});
}

void check_zeroing(Trial &trial) {
    trial.needs_contents();
    for (const size_t size : {size_t{1}, trial.two_sizes()[0] + 1, trial.two_sizes()[1] + 1}) {
        void *block = trial.alloc(size);
        trial.paint(block, usable_size(block), 1);
        trial.release(block);
        trial.must_allocate(cistern_alloc_zeroed(trial.pool(), size, 0, &block), size);
        expect_bytes(trial.adopt(block), std::string(usable_size(block), '\0'),
                     "a zeroed block is not zero");
    }
}

void check_realloc(Trial &trial) {
    trial.needs_contents();
    reopen_for_huge_requests(trial);
    cistern_pool *const host = trial.open_neighbour("os");
    void *block = nullptr;
    size_t old_size = 0;
    const auto resize = [&](cistern_pool *pool, size_t wanted, size_t alignment = 0) {
        const size_t size = trial.fitted(wanted, 8);
        void *const old_block = block;
        trial.must_allocate(cistern_realloc(pool, size, alignment, &block), size);
        trial.forget(old_block);
        trial.expect_paint(trial.adopt(block), std::min(old_size, size), old_size, "in a realloc");
        expect(block_at(block).pool == pool && stats_of(pool).live_blocks == 1 &&
                   stats_of(pool == host ? trial.pool() : host).live_blocks == 0,
               "a realloc did not leave one block, in the pool that it was given");
        if (pool != host) expect_aligned(trial, block, size, alignment);
        old_size = size;
        trial.paint(block, size, size);
    };
    for (const size_t size : {size_t{10}, size_t{11}, 5 * kib, 3 * mib}) resize(trial.pool(), size);
    resize(trial.pool(), 200 * kib, std::bit_floor(trial.fitted(mib, 16)));
    resize(trial.pool(), 33);
    resize(host, 5000);
    resize(trial.pool(), 5000);
    resize(host, 4000);
    resize(trial.pool(), 100);
    const auto refuse = [&](size_t size, size_t alignment, std::optional<cistern_status> wanted) {
        void *ptr = block;
        const cistern_status status = cistern_realloc(trial.pool(), size, alignment, &ptr);
        if (wanted) must_refuse(status, *wanted, "a realloc that cannot succeed");
        expect(status != CISTERN_OK && ptr == block && trial.stats().live_blocks == 1,
               "a realloc that cannot succeed did not leave the block as it was");
        trial.expect_paint(block, old_size, old_size, "in a failed realloc");
    };
    for (const size_t size : {SIZE_MAX / 4, SIZE_MAX}) refuse(size, 0, {});
    refuse(100, 3, CISTERN_INVALID_ARGUMENT);
    trial.forget(block);
    must(cistern_realloc(trial.pool(), 0, 0, &block), "free a block by a realloc");
    expect(block == nullptr && trial.stats().live_blocks == 0, "a realloc to 0 bytes left a block");
    trial.under_limit(4 * mib, [&] {
        block = trial.alloc_painted(old_size = mib, mib);
        refuse(5 * mib, 0, CISTERN_OUT_OF_MEMORY);
    });
}

void check_query(Trial &trial) {
    const cistern_memory_kind kind = trial.subject.kind;
    const bool is_host = kind == CISTERN_MEMORY_HOST || kind == CISTERN_MEMORY_PINNED;
    for (const size_t wanted :
         {size_t{1}, size_t{700}, 64 * kib, 64 * kib + 1, 5 * mib, trial.plenty_bytes() / 2}) {
        const size_t size = trial.fitted(wanted, 16);
        const Blocks blocks = trial.alloc_many(3, size);
        char *block = blocks[1];
        const size_t usable = usable_size(block);
        const std::string story = formatted("a block of %zu bytes has a size of %zu", size, usable);
        if (usable < size) fail(story);
        trial.remark_unless(usable <= size + size / 2 + 64 * kib, story);
        const size_t offsets[]{0, std::min(usable - 1, size_t{1}), usable / 2, usable - 1};
        for (const size_t offset : offsets) {
            const cistern_block_info found = block_at(block + offset);
            expect(found.base == block && found.size == usable,
                   "a query at byte %zu of a block of %zu finds %s", offset, usable,
                   found.base != nullptr ? "another start or size" : "no block");
            expect(found.pool == trial.pool() && cistern_pool_of(block + offset) == trial.pool() &&
                       found.kind == kind && found.device == (is_host ? -1 : trial.info().device),
                   "a query gives a block another pool, kind or device");
        }
        trial.release(block);
        for (const size_t offset : offsets)
            expect(!block_at(block + offset).base, "a query still finds a freed block of %zu bytes",
                   size);
        trial.release({blocks[0], blocks[2]});
    }
    expect(!cistern_pool_of(&kind) && !cistern_pool_of(nullptr), "a pool owns a foreign address");
}

void check_misuse(Trial &trial) {
    for (const size_t size : trial.two_sizes()) refuse_bad_frees(trial, size);
    refuse_bad_requests(trial);
    for (const size_t size : trial.two_sizes()) {
        trial.reopen();
        refuse_stray_frees_and_a_close(trial, size);
    }
}

}  // namespace cistern::cli
