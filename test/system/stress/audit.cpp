#include "test/system/stress/audit.hpp"

#include <dirent.h>
#include <malloc.h>
#include <unistd.h>

#include <cstdio>

#include "test/support/invariants.hpp"
#include "test/system/stress/host_memory.hpp"

namespace cistern::stress {
namespace {

size_t resident_bytes() {
    std::array<char, 128> text{};
    std::FILE *file = std::fopen("/proc/self/statm", "r");
    REQUIRE(file != nullptr && std::fgets(text.data(), text.size(), file) != nullptr);
    (void)std::fclose(file);
    return std::strtoul(std::strchr(text.data(), ' '), nullptr, 10) *
           static_cast<size_t>(getpagesize());
}

void check_counts(const Pool &pool, const std::vector<Block> &blocks) {
    size_t count = 0;
    size_t bytes = 0;
    for (const Block &block : blocks) {
        count += block.pool == &pool ? 1 : 0;
        bytes += block.pool == &pool ? block.size : 0;
    }
    if (const char *rule = test::broken_invariant_of(pool.handle))
        fail("\"%s\" breaks the rule that %s", pool.spec.c_str(), rule);
    if (pool.has("debug=on")) INSIST(cistern_pool_verify, pool.handle);
    const cistern_stats stats = stats_of(pool);
    if (stats.live_blocks == count && stats.live_bytes == bytes) return;
    fail("\"%s\" counts %zu bytes in %zu blocks, and should have %zu in %zu", pool.spec.c_str(),
         stats.live_bytes, stats.live_blocks, bytes, count);
}

}  // namespace

size_t count_descriptors() {
    DIR *folder = opendir("/proc/self/fd");
    REQUIRE(folder != nullptr);
    size_t count = 0;
    while (readdir(folder) != nullptr) ++count;
    closedir(folder);
    return count;
}

void require_no_violation(test::Gpu &gpu) {
    const std::vector<std::string> violations = gpu.violations();
    if (!violations.empty()) fail("a rule of the driver was broken: %s", violations[0].c_str());
}

template <typename Visit>
void Auditor::visit_blocks(Visit visit) {
    for (Worker &worker : workers_) {
        std::ranges::for_each(worker.blocks, visit);
        std::ranges::for_each(worker.restless_blocks, visit);
    }
    world_.blocks.visit([&](Block &block) {
        if (block.ptr != nullptr) visit(block);
    });
}

void Auditor::check_blocks() {
    world_.gpu.synchronize_device();
    require_no_violation(world_.gpu);
    for (RestlessPool &pool : world_.restless) {
        INSIST(cistern_pool_resume, pool.handle, nullptr);
        pool.is_suspended = false;
    }
    world_.arrays.visit([](cistern_array *&array) {
        INSIST(cistern_array_release, array);
        array = nullptr;
    });

    std::vector<Block> blocks;
    visit_blocks([&](Block &block) {
        block.stream.reset();
        check_contents(block);
        blocks.push_back(block);
    });
    std::ranges::sort(blocks, std::less{}, &Block::ptr);
    const auto overlaps = [](const Block &low, const Block &high) {
        return low.ptr + low.size > high.ptr;
    };
    REQUIRE(std::ranges::adjacent_find(blocks, overlaps) == blocks.end());
    for (const Pool *pool : world_.every_pool()) check_counts(*pool, blocks);
}

void Auditor::drain_and_measure() {
    visit_blocks([](Block &block) { free_block(std::exchange(block, {})); });
    for (Worker &worker : workers_) {
        worker.blocks.clear();
        worker.restless_blocks.clear();
    }
    for (const Pool *pool : world_.every_pool()) {
        INSIST(cistern_pool_trim, pool->handle, 0);
        check_counts(*pool, {});
        if (const size_t held_bytes = stats_of(*pool).held_bytes; held_bytes != 0)
            fail("\"%s\" holds %zu bytes after a trim", pool->spec.c_str(), held_bytes);
    }
    REQUIRE(announced_bytes() == 0);
    require_no_violation(world_.gpu);

    simulated::Resources held;
    if (simulated::Control *simulation = world_.gpu.simulation()) held = simulation->resources();
    REQUIRE(held.pages == 0 && held.mappings == 0 && held.imports == 0);
    REQUIRE(held.allocations == 0 && held.registrations == 0);

    malloc_trim(0);
    const Mappings mapped = mappings();
    history_.push_back({bookkeeping_bytes() - history_.capacity() * sizeof(Figures), mapped.count,
                        mapped.touched_bytes, count_descriptors(),
                        held.contexts + held.streams + held.events + held.reservations,
                        resident_bytes()});
}

void Auditor::print_figures() const {
    const Figures &now = history_.back();
    std::printf(
        "bookkeeping %zu KiB, %zu mappings with %zu KiB touched, resident %zu MiB, %zu "
        "descriptors, %zu driver "
        "objects\n",
        now.bookkeeping_bytes / kib, now.mappings, now.touched_bytes / kib,
        now.resident_bytes / mib, now.descriptors, now.driver_objects);
}

// The first third of the run is its warm-up. Even the least of the last few figures must be within
// the allowance of the warm-up's most, so any steady leak trips this in a run that is long enough.
void Auditor::require_flat(const char *name, size_t Figures::*figure, size_t allowance) const {
    const std::span all{history_};
    const auto warm_up = all.first((all.size() + 2) / 3);
    const auto last = all.last(std::min<size_t>(warm_up.size(), 4));
    const size_t before = std::ranges::max(warm_up, {}, figure).*figure;
    const size_t after = std::ranges::min(last, {}, figure).*figure;
    std::printf("%s: at most %zu in the warm-up, %zu at the end\n", name, before, after);
    constexpr size_t least_warm_up = 8;
    if (warm_up.size() >= least_warm_up && after > before + allowance)
        fail("%s grew from %zu to %zu", name, before, after);
}

// Lanes, events and the address map's nodes stay at the most that was ever needed, and such a
// record still rises now and then. The allowances do not grow with the run, as a leak does.
void Auditor::require_flat() const {
    require_flat("bytes of bookkeeping", &Figures::bookkeeping_bytes, 6 * mib);
    require_flat("mappings", &Figures::mappings, 32);
    require_flat("bytes touched in mappings", &Figures::touched_bytes, 8 * mib);
    require_flat("resident bytes", &Figures::resident_bytes, 8 * mib);
    require_flat("descriptors", &Figures::descriptors, 4);
    require_flat("driver objects", &Figures::driver_objects, 512);
}

}  // namespace cistern::stress
