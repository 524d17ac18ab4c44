// glibc maps a large block by itself, so calloc touches none of it, realloc holds it only once, and
// free gives it back. Programs count on all three.
#include <sys/resource.h>

#include <algorithm>
#include <cistern/plugin/kit.hpp>
#include <cstring>

#include "src/malloc/state.hpp"
#include "src/support/posix/anonymous_memory.hpp"

namespace cistern::preload {
namespace {

// A program that reuses a buffer would fault its pages in again each time. So drops get 200 MB a
// second, whose faults take about a twentieth of it. They start with a little, and may save up.
bool can_afford(size_t size) {
    constexpr int64_t nanoseconds_per_byte = 5;
    constexpr int64_t first_saved = 100'000'000;
    constexpr int64_t most_saved = 2'000'000'000;
    static constinit std::atomic<int64_t> spent_until{0};
    const int64_t now =
        std::chrono::nanoseconds{std::chrono::steady_clock::now().time_since_epoch()}.count();
    if (spent_until == 0) spent_until = now - first_saved;
    const int64_t until = std::max(spent_until.load(std::memory_order_relaxed), now - most_saved) +
                          static_cast<int64_t>(size) * nanoseconds_per_byte;
    if (until <= now) spent_until.store(until, std::memory_order_relaxed);
    return until <= now;
}

// By at least that much. Under ulimit -v, idle memory also takes addresses that the program may
// need.
cistern_status trim(size_t bytes) {
    rlimit limit{};
    const size_t most_idle_bytes =
        getrlimit(RLIMIT_AS, &limit) == 0 ? limit.rlim_cur / 32 : SIZE_MAX;
    cistern_stats stats{};
    stats.struct_size = sizeof stats;
    cistern_pool_stats(settings.pool, &stats);
    const size_t idle_bytes = stats.held_bytes - std::min(stats.held_bytes, stats.live_bytes);
    if (idle_bytes > most_idle_bytes) bytes = std::max(bytes, idle_bytes - most_idle_bytes / 2);
    return bytes == 0 ? CISTERN_OK
                      : cistern_pool_trim(settings.pool,
                                          stats.held_bytes - std::min(stats.held_bytes, bytes));
}

}  // namespace

void zero(void *block, size_t size) {
    if (settings.is_anonymous) {
        support::zero_sparsely(block, size);
    } else {
        std::memset(block, 0, size);
    }
}

void free_giving_back(void *block, size_t size) {
    constexpr size_t least_bytes = size_t{256} << 10;
    constexpr size_t most_kept_bytes = size_t{32} << 20;
    const bool is_dropped =
        settings.drops_pages && size >= least_bytes && (size > most_kept_bytes || can_afford(size));
    if (is_dropped) support::drop_pages(block, size);
    inside([&] {
        cistern_free(block);
        // Not every free comes this way, but enough of them do.
        if ((self.freed_bytes += size) <= most_kept_bytes) return CISTERN_OK;
        self.freed_bytes = 0;
        return trim(is_dropped && size > most_kept_bytes ? size : 0);
    });
}

void move(void *to, void *from, size_t size) {
    constexpr size_t step_bytes = size_t{2} << 20;
    const bool drops = settings.drops_pages && size >= step_bytes;
    for (size_t done = 0; done < size;) {
        char *source = static_cast<char *>(from) + done;
        const size_t to_boundary = step_bytes - reinterpret_cast<uintptr_t>(source) % step_bytes;
        const size_t step = std::min(size - done, to_boundary);
        char *target = static_cast<char *>(to) + done;
        done += step;
        if (!drops || step < step_bytes / 8) {
            std::memcpy(target, source, step);
            continue;
        }
        const support::WholePages pages{source, step};
        // Pages that were never touched read as zero, and their copies must stay out of RAM too.
        size_t start = 0;
        for (size_t at = 0; at < step; at += pages.page_bytes) {
            const size_t bytes = std::min(pages.page_bytes, step - at);
            if (source[at] == 0 && std::memcmp(source + at, source + at + 1, bytes - 1) == 0)
                continue;
            zero(target + start, at - start);
            std::memcpy(target + at, source + at, bytes);
            start = at + bytes;
        }
        zero(target + start, step - start);
        support::drop_pages(source, step);
    }
}

}  // namespace cistern::preload
