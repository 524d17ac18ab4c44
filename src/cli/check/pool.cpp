// Statistics, the limit, resetting and trimming.
#include <cstring>

#include "src/cli/check/checks.hpp"

namespace cistern::cli {
namespace {

// A hundred small blocks, or as many as there is room for.
Blocks alloc_crowd(Trial &trial) {
    const size_t each_bytes = std::max(kib, trial.info().alignment_bytes);
    return trial.alloc_many(trial.fitted(100, 4 * each_bytes), trial.two_sizes()[0]);
}

void expect_peak_at_limit(Trial &trial) {
    const cistern_stats stats = trial.stats();
    expect(stats.peak_held_bytes <= stats.limit_bytes, "the pool held more than its limit");
    trial.remark_unless(stats.peak_held_bytes == stats.limit_bytes,
                        "it never held its whole limit");
}

// A pool may spend some of its limit on rounding or on headers, but not half.
void use_half_of_a_limit(Trial &trial, size_t unit) {
    const size_t limit = std::min(kit::align_up(8 * mib, unit), trial.room_bytes());
    trial.reopen(limit);
    // Each size needs the memory that the one before has left idle.
    for (const size_t parts : {4U, 64U, 2U}) {
        const size_t size = std::max(limit / parts, unit / 64 + 1);
        const Blocks blocks = trial.adopt(trial.exhaust(size));
        const std::string refusal = cistern_last_error();
        expect(blocks.size() * size >= limit / 2 || size < trial.info().alignment_bytes,
               "only %zu blocks of %s fit under a limit of %s: %s", blocks.size(),
               size_text(size).c_str(), size_text(limit).c_str(), refusal.c_str());
        for (char *block : blocks) trial.paint(block + size - 1, 1, 1);
        trial.release(blocks);
    }
}

void recover_after_refusing(Trial &trial) {
    const Blocks blocks = trial.alloc_many(4, 2 * mib);
    expect(trial.exhaust(1).empty(), "a pool that is full to its limit gave another block");
    trial.remark_unless(std::strstr(cistern_last_error(), "limit") != nullptr,
                        "its refusal does not name the limit");
    trial.release(blocks[1]);
    for (const size_t size : {size_t{1}, 2 * mib}) trial.release(trial.alloc_painted(size, 1));
    expect_peak_at_limit(trial);
}

void give_all_after_fragmentation(Trial &trial) {
    Blocks blocks;
    const auto add = [&](const Blocks &more) {
        blocks.insert(blocks.end(), more.begin(), more.end());
    };
    // A pool may give every block a page of its own.
    const size_t copies = trial.info().alignment_bytes < 64 * kib ? 3 : 2;
    for (size_t size = 1; size < mib; size = size * 2 + 7) add(trial.alloc_many(copies, size));
    add(trial.adopt(trial.exhaust(100 * kib)));
    for (const size_t first : {0U, 1U}) {
        for (size_t index = first; index < blocks.size(); index += 2)
            index % 3 == 0 ? trial.release_on(trial.stream(0), blocks[index])
                           : trial.release(blocks[index]);
    }
    trial.expect_paint(trial.alloc_painted(8 * mib, 1), 8 * mib, 1, "after fragmentation");
    expect_peak_at_limit(trial);
}

void race_for_the_limit(Trial &trial) {
    std::array<Blocks, 4> won;
    on_threads(won.size(), [&](size_t thread) { won[thread] = trial.exhaust(mib); });
    size_t count = 0;
    for (const Blocks &blocks : won) count += trial.adopt(blocks).size();
    expect(count <= 8, "threads that raced got %zu MiB under a limit of 8", count);
    trial.remark_unless(count == 8, "threads that raced for its limit did not get all of it");
    expect_peak_at_limit(trial);
}

}  // namespace

void check_statistics(Trial &trial) {
    trial.remark_unless(trial.stats().held_bytes == 0, "it takes memory before its first use");
    Blocks blocks;
    size_t live_bytes = 0;
    size_t peak_bytes = 0;
    const auto compare = [&] {
        trial.expect_live(blocks.size(), live_bytes);
        peak_bytes = std::max(peak_bytes, trial.stats().held_bytes);
        expect(trial.stats().peak_held_bytes >= peak_bytes, "the peak is less than was once held");
        trial.remark_unless(trial.stats().peak_held_bytes == peak_bytes,
                            "it holds more in a call than after it");
    };
    compare();
    for (size_t size = 1; size <= trial.fitted(4 * mib, 8); size = size * 3 + 1) {
        live_bytes += usable_size(blocks.emplace_back(trial.alloc(size)));
        compare();
    }
    while (!blocks.empty()) {
        live_bytes -= usable_size(blocks.back());
        blocks.size() % 2 == 0
            ? trial.release(blocks.back())
            : trial.release_on(trial.stream(blocks.size() / 2 % 2), blocks.back());
        blocks.pop_back();
        compare();
    }
    trial.trim_all();
    compare();
}

void check_limit(Trial &trial) {
    const cistern_provider_info info = trial.info();
    const size_t unit = info.granularity_bytes;
    trial.needs_room(unit);
    use_half_of_a_limit(trial, unit);
    for (const auto steps :
         {recover_after_refusing, give_all_after_fragmentation, race_for_the_limit})
        trial.under_limit(8 * mib, [&] { steps(trial); });
    for (const size_t limit : {unit, std::max(unit, 64 * kib), 3 * unit + 100, 5 * mib + 1}) {
        trial.under_limit(limit, [&] {
            const size_t whole = limit / unit * unit;
            for (const size_t size :
                 {size_t{1}, whole, (whole + 3) / 4, std::min(whole, 60 * kib), whole})
                trial.release(trial.alloc_painted(size, 1));
            expect(trial.stats().peak_held_bytes <= limit, "the pool held more than its limit");
        });
    }
    trial.under_limit(std::max({64 * kib, unit, 16 * info.alignment_bytes}), [&] {
        for (const size_t size : {16U, 100U, 500U, 1000U, 3000U, 9000U})
            trial.expect_paint(trial.alloc_painted(size, size), size, size, "under a tiny limit");
    });
    trial.close();
    cistern_pool *pool = nullptr;
    must_refuse(cistern_pool_open(fresh_spec(trial.subject.spec, unit - 1).c_str(), &pool),
                CISTERN_INVALID_ARGUMENT, "a limit under the provider's granularity", "limit");
}

void check_reset(Trial &trial) {
    char *kept = trial.alloc_painted(1000, 1, trial.open_neighbour(trial.subject.twin_spec));
    Blocks blocks;
    for (const size_t size : trial.two_sizes()) {
        blocks.insert(blocks.end(), {trial.alloc(size), trial.alloc_on(trial.stream(0), size),
                                     trial.alloc_on(trial.stream(1), size)});
        trial.release(trial.alloc(size));
    }
    must(cistern_pool_reset(trial.pool()), "reset the pool");
    trial.expect_live(0, 0);
    for (char *block : blocks) {
        trial.forget(block);
        must_refuse(cistern_free(block), CISTERN_UNKNOWN_POINTER, "a free after a reset");
    }
    trial.expect_paint(kept, 1000, 1, "in another pool's reset");
    trial.release(alloc_crowd(trial));
    for (const size_t size : trial.two_sizes()) {
        for (char *block : trial.alloc_many(4, size)) {
            trial.paint(block, size, 2);
            trial.release(block);
        }
    }
    trial.trim_all();
}

void check_trim(Trial &trial) {
    const size_t plenty = trial.plenty_bytes();
    trial.release(trial.alloc_many(8, (plenty + 7) / 8));
    trial.release(alloc_crowd(trial));
    const size_t idle = trial.stats().held_bytes;
    trial.remark_unless(trial.trim(SIZE_MAX) == idle && trial.trim(idle) == idle &&
                            trial.trim(idle / 2) <= idle / 2,
                        "a trim does not hold to what it is told to keep");
    trial.trim_all();

    const size_t size = plenty / 4 + trial.two_sizes()[0];
    char *small = trial.alloc_painted(100, 1);
    char *hole = trial.alloc(2 * plenty);
    char *large = trial.alloc_painted(size, 2);
    trial.release(hole);
    const cistern_stats before = trial.stats();
    const bool has_hole = before.held_bytes >= before.live_bytes + 2 * plenty &&
                          plenty >= 2 * trial.info().granularity_bytes;
    trial.remark_unless(trial.trim() <= before.held_bytes - (has_hole ? plenty : 0),
                        "a trim keeps the memory between live blocks");
    trial.expect_paint(trial.alloc_painted(size, 3), size, 3, "after a trim");
    trial.expect_paint(small, 100, 1, "in a trim");
    trial.expect_paint(large, size, 2, "in a trim");
}

}  // namespace cistern::cli
