// Suspending, migrating, saving and loading.
#include <sys/syscall.h>
#include <unistd.h>

#include "test/system/stress/worker.hpp"

namespace cistern::stress {
namespace {

// It takes the file's name away at its end.
struct CheckpointPath {
    explicit CheckpointPath(const World &world)
        : text{world.folder + "/cistern_stress_" + std::to_string(getpid()) + "_" +
               std::to_string(syscall(SYS_gettid))} {}
    CheckpointPath(const CheckpointPath &) = delete;
    ~CheckpointPath() { unlink(text.c_str()); }

    std::string text;
};

// An operation on a GPU's pool is left out if another is waiting for its turn.
template <typename Operation>
void with_no_work_queued(World &world, const Pool &pool, Operation operation) {
    pool.is_plain_host() ? operation() : world.queues.try_alone(operation);
}

void hear_progress(cistern_pool *pool, size_t done_bytes, size_t total_bytes, void *) {
    const FaultScope calm{false};
    auto stats = sized<cistern_stats>();
    INSIST(cistern_pool_stats, pool, &stats);
    REQUIRE(done_bytes <= total_bytes);
}

void prepare(OwnPool &pool) {
    INSIST(cistern_pool_set_progress_callback, pool.handle, hear_progress, nullptr);
    pool.fill();
    for (Block &block : pool.blocks) {
        if (one_in(3)) INSIST(cistern_block_get_handle, block.ptr, &block.handle);
    }
}

// The new block may be larger, so it is checked as the old one and then painted anew.
void follow(const std::vector<Block> &blocks, cistern_relocation *map, OwnPool &to) {
    for (const Block &old : blocks) {
        void *ptr = nullptr;
        void *end = nullptr;
        void *argument = old.ptr + 1;
        void *const arguments[]{&argument};
        const unsigned char is_pointer = 1;
        INSIST(cistern_relocate, map, old.ptr, &ptr);
        INSIST(cistern_relocate_from, map, old.ptr, old.ptr + old.size, &end);
        INSIST(cistern_relocate_arguments, map, arguments, &is_pointer, 1);
        Block block = adopt(to, ptr, old.size, 0);
        REQUIRE(end == block.ptr + old.size && argument == block.ptr + 1);
        if (old.handle != 0) INSIST(cistern_handle_resolve, to.handle, old.handle, 0, &ptr);
        REQUIRE(ptr == block.ptr);
        check_contents({block.ptr, old.size, &to, block.kind, old.stamp});
        paint(block);
        to.blocks.push_back(block);
    }
    CALL(cistern_relocation_destroy, map);
}

void migrate(Worker &worker) {
    World &world = worker.world;
    OwnPool from{worker, any_of(world.recipes)};
    OwnPool to{worker, any_of(world.recipes)};
    prepare(from);
    to.fill();
    with_no_work_queued(world, from, [&] {
        cistern_relocation *map = nullptr;
        if (CALL(cistern_pool_migrate, from.handle, to.handle, nullptr, &map)
                .worked({world.out_of_room(to)}))
            follow(std::exchange(from.blocks, {}), map, to);
    });
    from.check();
    to.check();
}

void save_and_load(Worker &worker) {
    World &world = worker.world;
    const CheckpointPath path{world};
    OwnPool from{worker, any_of(world.recipes)};
    prepare(from);
    bool is_saved = false;
    with_no_work_queued(world, from, [&] {
        is_saved = CALL(cistern_pool_save, from.handle, path.text.c_str(), nullptr).worked();
    });
    from.check();
    REQUIRE(is_saved == (access(path.text.c_str(), F_OK) == 0));
    if (!is_saved) return;

    auto info = sized<cistern_checkpoint_info>();
    INSIST(cistern_checkpoint_inspect, path.text.c_str(), &info, nullptr, nullptr);
    REQUIRE(info.block_count == from.blocks.size() && info.kind == from.kind);
    // It is refused unless there are labels, and they differ.
    with_no_work_queued(world, from, [&] {
        CALL(cistern_pool_restore, from.handle, path.text.c_str(), nullptr)
            .allow({CISTERN_INVALID_ARGUMENT});
    });
    from.check();
    OwnPool to{worker, any_of(world.recipes)};
    cistern_relocation *map = nullptr;
    if (CALL(cistern_pool_load, to.handle, path.text.c_str(), "threads=2", &map)
            .worked({world.out_of_room(to)}))
        follow(from.blocks, map, to);
    to.check();
}

// Whether the pool runs again. A suspend that fails may leave it suspended too.
bool suspend_and_resume(World &world, const Pool &pool, const std::function<void()> &meanwhile) {
    const std::string options = one_in(3) ? "contents=file,folder=\"" + world.folder + "\"" : "";
    const Outcome suspended = CALL(cistern_pool_suspend, pool.handle, options.c_str());
    if (!pool.is_paged) {
        suspended.allow({CISTERN_UNSUPPORTED});
    } else if (suspended.worked()) {
        meanwhile();
    }
    for (;;) {
        const Outcome resumed =
            CALL(cistern_pool_resume, pool.handle, one_in(2) ? "keep_buffer=off" : nullptr);
        const bool is_tight = world.ballast != nullptr && !pool.is_plain_host();
        if (resumed.worked({is_tight ? CISTERN_OUT_OF_MEMORY : CISTERN_OK})) return true;
        if (!resumed.met_fault()) return false;
    }
}

void suspend_own(Worker &worker) {
    OwnPool pool{worker, any_of(worker.world.recipes)};
    prepare(pool);
    const auto meanwhile = [&] {
        void *ptr = nullptr;
        CALL(cistern_alloc, pool.handle, 1, 0, &ptr).expect(CISTERN_BUSY);
        if (pool.blocks.empty()) return;
        INSIST(cistern_free, pool.blocks.back().ptr);
        pool.blocks.pop_back();
    };
    with_no_work_queued(worker.world, pool, [&] {
        for (size_t count = 1 + below(3); count != 0; --count) {
            if (suspend_and_resume(worker.world, pool, meanwhile)) continue;
            INSIST(cistern_pool_reset, pool.handle);
            return pool.blocks.clear();
        }
    });
    pool.check();
}

void disturb_restless(Worker &worker) {
    World &world = worker.world;
    RestlessPool &pool = any_of(world.restless);
    const auto disturb = [&] {
        if (pool.is_suspended || one_in(2)) {
            pool.is_suspended = !suspend_and_resume(world, pool, std::this_thread::yield);
        } else {
            const CheckpointPath path{world};
            CALL(cistern_pool_save, pool.handle, path.text.c_str(), nullptr).allow();
        }
    };
    with_no_work_queued(world, pool, [&] { pool.contents.try_alone(disturb); });
}

// Only the contents need a turn. The other calls run into the operations, on purpose.
void use_restless(Worker &worker) {
    RestlessPool &pool = any_of(worker.world.restless);
    std::vector<Block> &blocks = worker.restless_blocks;
    const size_t size = 4 + any_size() / 16;
    void *ptr = nullptr;
    if (CALL(cistern_alloc, pool.handle, size, 0, &ptr)
            .worked({CISTERN_BUSY, worker.world.out_of_room(pool)}))
        blocks.push_back(adopt(pool, ptr, size, 0));
    if (const auto inside = pool.contents.try_enter(); inside && !pool.is_suspended) {
        for (Block &block : blocks) {
            if (block.pool == &pool) block.stamp == 0 ? paint(block) : check_contents(block);
        }
    }
    if (one_in(10)) INSIST(cistern_pool_trim, pool.handle, 0);
    if (blocks.size() <= below(8)) return;
    std::swap(any_of(blocks), blocks.back());
    INSIST(cistern_free, blocks.back().ptr);
    blocks.pop_back();
}

}  // namespace

std::span<const Step> migration_steps() {
    static constexpr Step steps[]{
        {"migrate", migrate, 2},
        {"save and load", save_and_load, 1},
        {"suspend a pool of its own", suspend_own, 2},
        {"disturb a restless pool", disturb_restless, 2},
        {"use a restless pool", use_restless, 40},
    };
    return steps;
}

}  // namespace cistern::stress
