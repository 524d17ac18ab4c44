// Several threads in one pool.
#include <atomic>
#include <random>

#include "src/cli/check/checks.hpp"

namespace cistern::cli {
namespace {

constexpr auto asleep = 24h;  // a pause that outlasts the check

// Threads swap new blocks for ones that others made, and free those. A block has its number painted
// at both ends, so a second owner or a lost page shows.
void trade_blocks(const Trial &trial) {
    constexpr size_t thread_count = 4;
    const size_t count = thread_count * (trial.subject.kind == CISTERN_MEMORY_HOST ? 3000 : 200);
    std::vector<void *> blocks(count + 1);  // number 0 is none
    std::array<std::atomic<size_t>, 32> shelf{};
    const auto visit_ends = [&](size_t number, const auto &visit) {
        const size_t usable = usable_size(blocks[number]);
        const size_t length = std::min(usable / 2, size_t{64});
        for (const size_t offset : {size_t{0}, usable - length})
            visit(static_cast<char *>(blocks[number]) + offset, length);
    };
    const auto retire = [&](size_t number) {
        if (number == 0) return;
        visit_ends(number, [&](char *end, size_t length) {
            trial.expect_paint(end, length, number, "while other threads allocated");
            expect(block_at(end + length - 1).base == blocks[number],
                   "a query did not find a live block while other threads allocated");
        });
        must(cistern_free(blocks[number]), "free another thread's block");
    };
    // A round may take a microsecond or, with a driver call in it, many milliseconds.
    const auto deadline = Clock::now() + trial.subject.patience;
    const auto trade = [&](size_t thread) {
        std::minstd_rand random{static_cast<uint32_t>(thread + 1)};
        for (size_t number = thread + 1; number <= count; number += thread_count) {
            if (number > 50 * thread_count && Clock::now() > deadline) return;
            const size_t most = trial.fitted(random() % 8 == 0 ? 200 * kib : 2 * kib, 256);
            const size_t size = 2 + random() % most;
            trial.must_allocate(cistern_alloc(trial.pool(), size, 0, &blocks[number]), size);
            visit_ends(number, [&](char *end, size_t length) { trial.paint(end, length, number); });
            retire(shelf[random() % shelf.size()].exchange(number));
        }
    };
    const Verdict verdict = attempt([&] { on_threads(thread_count, trade); });
    if (verdict.result == Result::failed) fail(verdict.detail);
    for (const size_t number : shelf) retire(number);
    if (verdict.result == Result::skipped) skip(verdict.detail);
}

}  // namespace

void check_threads(Trial &trial) {
    trade_blocks(trial);
    trial.trim_all();
}

void check_trim_race(Trial &trial) {
    const size_t limit = kit::align_up(16 * mib, trial.info().granularity_bytes);
    trial.needs_room(limit);
    trial.reopen(limit);
    beside([&] { expect(trial.trim() <= limit, "the pool held more than its limit"); }, 200us,
           [&] { trade_blocks(trial); });
    trial.trim_all();
}

void check_thread_caches(Trial &trial) {
    const auto fill_caches = [&](size_t = 0) {
        for (size_t size = 16; size <= trial.fitted(128 * kib, 32); size *= 2) {
            trial.release(trial.alloc_many(3, size));
            trial.release_on(trial.stream(0), trial.alloc_on(trial.stream(0), size));
        }
    };
    beside(fill_caches, asleep, [&] {
        on_threads(1, fill_caches);
        trial.trim_all();
    });
    Blocks live;
    const auto leave_a_block = [&](size_t = 0) {
        fill_caches();
        live.push_back(trial.alloc(100));
    };
    beside(leave_a_block, asleep, [&] {
        on_threads(1, leave_a_block);
        trial.expect_live(2, usable_size(live[0]) + usable_size(live[1]));
        must_refuse(cistern_pool_close(trial.pool()), CISTERN_BUSY, "a close with live blocks");
        must(cistern_pool_reset(trial.pool()), "reset the pool");
        for (char *block : live) {
            expect(block_at(block).base == nullptr, "a reset missed another thread's block");
            trial.forget(block);
        }
        trial.trim_all();
        trial.reopen();
    });
    trial.under_limit(4 * mib, [&] {
        beside(fill_caches, asleep, [&] {
            trial.expect_paint(trial.alloc_painted(4 * mib, 1), 4 * mib, 1,
                               "out of others' caches");
        });
    });
}

// One thread queries addresses whose blocks are being freed, and whose pools trimmed and closed.
void check_query_race(Trial &trial) {
    char *kept = trial.alloc(100);
    std::array<std::atomic<char *>, 4> watched{};
    size_t largest_found = 0;
    size_t largest_given = usable_size(kept);
    const auto ask = [&] {
        expect(block_at(kept + 99).base == kept, "a query that raced a free missed a live block");
        for (char *address : watched) {
            const cistern_block_info found = block_at(address);
            expect(found.struct_size == 0 ||
                       (found.kind == trial.subject.kind &&
                        address_of(address) - address_of(found.base) < found.size),
                   "a query that raced a free found a block that does not hold the address");
            largest_found = std::max(largest_found, found.size);
        }
    };
    beside(ask, 0us, [&] {
        for (size_t round = 0; round < 30; ++round) {
            cistern_pool *const pools[]{trial.open_neighbour(trial.subject.twin_spec),
                                        trial.pool()};
            Blocks blocks;
            for (size_t index = 0; index < watched.size(); ++index) {
                const size_t size = trial.two_sizes()[index % 2];
                char *block =
                    blocks.emplace_back(trial.alloc_in(pools[index / 2], size + 256 * round));
                largest_given = std::max(largest_given, usable_size(block));
                watched[index] = block + std::min(size - 1, size_t{900});
            }
            trial.release(blocks);
            must(cistern_pool_trim(pools[round % 2], 0), "trim a pool");
        }
    });
    expect(largest_found <= largest_given, "a query that raced a free made up a block's size");
    trial.remark_unless(largest_given < mib, "it rounds a block up to " + size_text(largest_given));
}

}  // namespace cistern::cli
