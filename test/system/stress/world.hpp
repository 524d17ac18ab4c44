// What the threads share: the pools that stay open for the whole run, and the rules of its rounds.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <utility>

#include "test/support/gpu.hpp"
#include "test/system/stress/call.hpp"

namespace cistern::stress {

inline constexpr size_t kib = size_t{1} << 10;
inline constexpr size_t mib = size_t{1} << 20;

struct Options {
    size_t steps = 40'000;  // of all threads together
    size_t seconds = 0;     // if not 0, it ends the run instead
    size_t seed = 1;
    size_t threads = 16;
    test::Backend backend = test::Backend::simulated_cuda;
    bool provokes_driver = true;  // with calls that a real driver may answer with an error
    bool forks = true;
};

// Many threads may be inside, or one alone. Nobody waits to come in, so there can be no deadlock.
class Room {
public:
    [[nodiscard]] std::shared_lock<std::shared_mutex> try_enter() {
        if (is_claimed_.load(std::memory_order_relaxed)) return {};
        return std::shared_lock{mutex_, std::try_to_lock};
    }

    // Runs body once the others have left, unless another thread has asked first.
    template <typename Body>
    void try_alone(Body body) {
        if (is_claimed_.exchange(true, std::memory_order_relaxed)) return;
        const std::lock_guard lock{mutex_};
        body();
        is_claimed_.store(false, std::memory_order_relaxed);
    }

private:
    std::atomic<bool> is_claimed_{false};
    std::shared_mutex mutex_;
};

// What a spec makes.
struct Recipe {
    [[nodiscard]] bool has(std::string_view text) const { return spec.find(text) != spec.npos; }
    [[nodiscard]] bool is_heap() const { return !has("pool="); }
    [[nodiscard]] bool is_plain_host() const { return kind == CISTERN_MEMORY_HOST; }
    [[nodiscard]] bool survives_fork() const { return spec.starts_with("os") && !has("shareable"); }

    std::string spec;
    cistern_memory_kind kind = CISTERN_MEMORY_UNKNOWN;
    bool is_paged = false;
};

struct Pool : Recipe {
    cistern_pool *handle = nullptr;
};

// Its stripes hold the stamp, once the work on its stream has run.
struct Block {
    char *ptr = nullptr;
    size_t size = 0;  // usable
    const Pool *pool = nullptr;
    cistern_memory_kind kind = CISTERN_MEMORY_UNKNOWN;
    uint32_t stamp = 0;  // 0 if it was never painted
    std::optional<void *> stream{};
    uint64_t handle = 0;
};

// Where a thread leaves something for whichever comes next.
template <typename Thing>
class Shelves {
public:
    Thing exchange(Thing thing) {
        Shelf &shelf = any_of(shelves_);
        const std::lock_guard lock{shelf.mutex};
        return std::exchange(shelf.thing, thing);
    }

    // While no other thread runs.
    template <typename Visit>
    void visit(Visit visit) {
        for (Shelf &shelf : shelves_) visit(shelf.thing);
    }

private:
    struct Shelf {
        std::mutex mutex;
        Thing thing{};
    };

    std::array<Shelf, 16> shelves_;
};

// A pool that is suspended and saved while other threads allocate and free in it.
struct RestlessPool : Pool {
    Room contents;
    bool is_suspended = false;  // guarded by contents
};

struct World {
    World(const Options &its_options, test::Gpu &its_gpu);

    // What an allocation may give with no fault, besides CISTERN_OK.
    [[nodiscard]] cistern_status out_of_room(const Recipe &recipe) const {
        const bool is_tight = ballast != nullptr && recipe.kind == CISTERN_MEMORY_DEVICE;
        return recipe.has(",limit=") || is_tight ? CISTERN_OUT_OF_MEMORY : CISTERN_OK;
    }

    // HIP's fences spoil other threads' captures.
    [[nodiscard]] bool has_captures() const { return gpu.provider_name() == "cuda"; }

    // One of the pools that fits, of which there must be one.
    template <typename Fits>
    const Pool &any_pool(Fits fits) const {
        for (;;) {
            if (const Pool &pool = pools[below(pools.size())]; fits(pool)) return pool;
        }
    }

    [[nodiscard]] std::vector<const Pool *> every_pool() const;

    const Options options;
    test::Gpu &gpu;
    const test::Traits traits = gpu.traits();
    std::string folder;
    std::vector<Recipe> recipes;
    std::vector<Pool> pools;
    std::array<RestlessPool, 2> restless;

    // A suspend, a migration and a save allow no queueing of work, and no capture.
    Room queues;
    Shelves<Block> blocks;
    Shelves<cistern_array *> arrays;
    Shelves<std::optional<std::pair<const Pool *, cistern_ipc_handle>>> exports;

    // These change between rounds. A fault may turn a pool to the fence that spoils other threads'
    // captures, so a round either is stormy or has captures, with faults only inside them.
    bool is_stormy = false;
    void *ballast = nullptr;  // most of the simulated device
};

// Registers every plugin that was built, and returns the functions of those that were not.
std::vector<std::string_view> register_plugins();

}  // namespace cistern::stress
