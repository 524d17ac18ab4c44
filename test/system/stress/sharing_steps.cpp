// Exports, imports, regions and forks.
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/system/stress/host_memory.hpp"
#include "test/system/stress/worker.hpp"

namespace cistern::stress {
namespace {

// Drivers cannot map a plain allocation twice in one process.
bool can_open_own(const Pool &pool) {
    return pool.has("shareable") && (pool.is_plain_host() || pool.is_paged);
}

const Pool &any_importer(const World &world, const Pool &exporter) {
    return world.any_pool([&](const Pool &pool) {
        return pool.kind == exporter.kind && !pool.spec.starts_with("file");
    });
}

void check_import(const Pool &importer, const cistern_ipc_handle &handle, const Block &block) {
    void *ptr = nullptr;
    INSIST(cistern_ipc_open, importer.handle, &handle, &ptr);
    Block imported = block;
    imported.ptr = static_cast<char *>(ptr);
    check_contents(imported);
    if (one_in(4)) {
        const cistern_shape shape{sizeof shape, block.size, 0, CISTERN_ELEMENT_OTHER, 0, 0, {}, {}};
        cistern_array *array = nullptr;
        INSIST(cistern_array_open, importer.handle, &handle, &shape, &array);
        INSIST(cistern_array_release, array);
    }
    INSIST(cistern_ipc_close, ptr);
}

void export_and_open(Worker &worker) {
    World &world = worker.world;
    const Pool &pool = world.any_pool([](const Pool &each) { return each.has("shareable"); });
    const std::optional<Block> block = worker.allocate(pool, any_size());
    if (!block) return;
    cistern_ipc_handle handle{};
    INSIST(cistern_ipc_can_export, block->ptr);
    INSIST(cistern_ipc_export, block->ptr, &handle);
    const Pool &importer = any_importer(world, pool);
    check_import(importer, handle, *block);
    if (can_open_own(pool)) world.exports.exchange(std::pair{&pool, handle});
    if (one_in(2)) return worker.keep(*block);
    free_block(*block);
    void *ptr = nullptr;
    CALL(cistern_ipc_open, importer.handle, &handle, &ptr).expect(CISTERN_STALE);
}

// Its owner may be freeing the block, so the mapping is not used.
void open_anothers(Worker &worker) {
    const auto exported = worker.world.exports.exchange({});
    if (!exported) return;
    const Pool &importer = any_importer(worker.world, *exported->first);
    void *ptr = nullptr;
    CALL(cistern_ipc_open, importer.handle, &exported->second, &ptr).allow({CISTERN_STALE});
    std::this_thread::yield();
    INSIST(cistern_ipc_close, ptr);
}

void export_from_own_pool(Worker &worker) {
    const Pool &like =
        worker.world.any_pool([](const Pool &each) { return each.has("shareable"); });
    const Pool &importer = any_importer(worker.world, like);
    cistern_ipc_handle handle{};
    {
        OwnPool pool{worker, like};
        pool.fill();
        if (pool.blocks.empty()) return;
        INSIST(cistern_ipc_export, pool.blocks.back().ptr, &handle);
        check_import(importer, handle, pool.blocks.back());
    }
    void *ptr = nullptr;
    CALL(cistern_ipc_open, importer.handle, &handle, &ptr).expect(CISTERN_STALE);
}

void export_dma_buf(const World &world, const Block &block) {
    if (!world.options.provokes_driver && !block.pool->is_plain_host()) return;
    int descriptor = -1;
    size_t offset = 0;
    if (block.pool->is_heap() &&
        CALL(cistern_region_export_dma_buf, block.ptr, &descriptor, &offset)
            .worked({CISTERN_UNSUPPORTED}))
        REQUIRE(close(descriptor) == 0);
}

void pin(Worker &worker) {
    const std::optional<Block> block = worker.take_settled();
    if (!block) return;
    auto region = sized<cistern_region_info>();
    INSIST(cistern_region_query, block->ptr, &region);
    const char *base = static_cast<char *>(region.base);
    REQUIRE(base <= block->ptr && block->ptr + block->size <= base + region.size);
    size_t walked_bytes = 0;
    const auto add_size = [](const cistern_region_info *part, void *bytes) {
        *static_cast<size_t *>(bytes) += part->size;
    };
    INSIST(cistern_region_walk, block->pool->handle, block->ptr, block->size, add_size,
           &walked_bytes);
    REQUIRE(walked_bytes == region.size);
    export_dma_buf(worker.world, *block);
    INSIST(cistern_region_pin, block->ptr, block->size);
    const bool frees = one_in(2) && !block->pool->has("pool=direct");
    if (frees) free_block(*block);
    if (one_in(4)) INSIST(cistern_pool_trim, block->pool->handle, 0);
    if (CALL(cistern_region_unpin, block->ptr, block->size).status() != CISTERN_OK)
        fail("%s, on a %s block of %s", cistern_last_error(), frees ? "freed" : "live",
             block->pool->spec.c_str());
    if (frees) return;
    const uint64_t id = region.id;
    INSIST(cistern_region_query, block->ptr, &region);
    REQUIRE(region.id == id);
    worker.keep(*block);
}

void use_pools_in_child(Worker &worker) {
    for (const Block &block : worker.blocks) {
        if (block.pool->survives_fork()) check_contents(block);
        INSIST(cistern_free, block.ptr);
    }
    for (const Pool &pool : worker.world.pools) {
        void *ptr = nullptr;
        if (!pool.survives_fork()) {
            CALL(cistern_alloc, pool.handle, 1, 0, &ptr).expect(CISTERN_UNSUPPORTED);
            continue;
        }
        const std::optional<Block> block = worker.allocate(pool, any_size());
        INSIST(cistern_pool_trim, pool.handle, 0);
        if (!block) continue;
        check_contents(*block);
        free_block(*block);
    }
}

void fork_child(Worker &worker) {
    if (!worker.world.options.forks) return;
    const Pool &shareable = worker.world.any_pool(
        [](const Pool &each) { return each.has("shareable") && each.is_plain_host(); });
    const std::optional<Block> block = worker.allocate(shareable, any_size());
    if (!block) return;
    cistern_ipc_handle handle{};
    INSIST(cistern_ipc_export, block->ptr, &handle);
    const FaultScope calm{false};
    const pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
        constexpr unsigned most_seconds = 60;
        alarm(most_seconds);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        stay_out_of_malloc();
        use_pools_in_child(worker);
        {
            OwnPool own{worker, worker.world.recipes.front()};
            own.fill();
            own.check();
            check_import(own, handle, *block);
        }
        _exit(0);
    }
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child);
    if (status != 0)
        fail("a forked child ended with %s",
             WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "a failure");
    worker.keep(*block);
}

}  // namespace

std::span<const Step> sharing_steps() {
    static constexpr Step steps[]{
        {"export and open", export_and_open, 12},
        {"open another's", open_anothers, 10},
        {"export from a pool of its own", export_from_own_pool, 2},
        {"pin", pin, 15},
        {"fork", fork_child, 1},
    };
    return steps;
}

}  // namespace cistern::stress
