// What one thread owns, and how blocks are made, painted, checked and freed.
#pragma once

#include <algorithm>
#include <cstring>
#include <functional>
#include <span>
#include <thread>

#include "test/system/stress/world.hpp"

namespace cistern::stress {

template <typename Struct>
Struct sized() {
    Struct value{};
    value.struct_size = sizeof value;
    return value;
}

struct Stripe {
    size_t offset;
    size_t size;
};

// The parts of a block that are painted: all of a small one, and of a few large ones.
std::vector<Stripe> stripes_of(const Block &block);
uint32_t new_stamp();
size_t any_size();
size_t any_alignment();

// A block that an allocation has just given, once the pool agrees that it is live.
Block adopt(const Pool &pool, void *ptr, size_t size, size_t alignment,
            const char *caller = __builtin_FUNCTION());
// With a new stamp: on the block's stream if it has one, and else at once.
void paint(Block &block);
// It must have no work pending.
void check_contents(const Block &block);
// The same as after a failed free, and then the free again.
void free_block(const Block &block);
cistern_stats stats_of(const Pool &pool);

struct Worker {
    explicit Worker(World &its_world);

    // Painted. None if the pool has no room or a fault strikes.
    [[nodiscard]] std::optional<Block> allocate(const Pool &pool, size_t size,
                                                std::optional<void *> stream = {}) const;
    // Waits for its work, and checks it.
    void settle(Block &block) const;
    void keep(const Block &block);
    // A kept block that fits, which is the caller's until it is kept again.
    template <typename Fits>
    std::optional<Block> take(Fits fits) {
        std::ranges::shuffle(blocks, own_random());
        const auto found = std::ranges::find_if(blocks, fits);
        if (found == blocks.end()) return std::nullopt;
        const Block block = std::exchange(*found, blocks.back());
        blocks.pop_back();
        return block;
    }
    std::optional<Block> take_settled();

    // A created stream, the default one or the thread's.
    [[nodiscard]] void *any_stream() const;
    // From the pools that need it, or from all.
    void release_stream(void *stream, bool from_all) const;

    void take_steps(size_t count);

    World &world;
    std::vector<Block> blocks;
    std::vector<Block> restless_blocks;
    std::array<void *, 3> streams{};
    bool is_on_errand = false;
    std::atomic<const char *> doing{nullptr};
    std::atomic<size_t> steps{0};
};

struct Step {
    const char *name;
    void (*take)(Worker &);
    size_t weight;
    bool queues = false;  // see World::queues
};

// One list for each file of steps.
std::span<const Step> array_steps();
std::span<const Step> block_steps();
std::span<const Step> callback_steps();
std::span<const Step> migration_steps();
std::span<const Step> pool_steps();
std::span<const Step> sharing_steps();
std::span<const Step> stream_steps();

// A pool that one thread opens, fills with a few blocks, empties and closes.
struct OwnPool : Pool {
    OwnPool(Worker &its_worker, const Recipe &recipe);
    OwnPool(const OwnPool &) = delete;
    ~OwnPool();

    void fill();
    // The contents, and the counts.
    void check() const;

    Worker &worker;
    std::vector<Block> blocks;
};

// The callbacks that last for the whole run.
void start_listening();
void stop_listening();
// What the region callback has heard of as mapped, and not as unmapped.
size_t announced_bytes();

}  // namespace cistern::stress
