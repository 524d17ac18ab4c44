// Allocating, freeing, copying and naming blocks, with no stream.
#include "test/system/stress/worker.hpp"

namespace cistern::stress {
namespace {

const Pool &any_pool(const Worker &worker) {
    return any_of(worker.world.pools);
}

void allocate(Worker &worker) {
    if (const auto block = worker.allocate(any_pool(worker), any_size())) worker.keep(*block);
}

void free_one(Worker &worker) {
    if (const auto block = worker.take_settled()) free_block(*block);
}

// Enough of one size to refill a thread's cache, and to overflow it.
void churn(Worker &worker) {
    const Pool &pool = worker.world.any_pool(std::mem_fn(&Pool::is_heap));
    const size_t size = 4 + below(size_t{64} << below(11));
    std::vector<Block> blocks;
    for (size_t count = below(pool.is_plain_host() ? 200 : 30); count != 0; --count) {
        if (const auto block = worker.allocate(pool, size)) blocks.push_back(*block);
    }
    std::ranges::shuffle(blocks, own_random());
    for (const Block &block : blocks) {
        check_contents(block);
        free_block(block);
    }
}

void allocate_zeroed(Worker &worker) {
    const Pool &pool = any_pool(worker);
    const size_t size = 4 + below(size_t{200} << below(10));
    void *ptr = nullptr;
    if (!CALL(cistern_alloc_zeroed, pool.handle, size, 0, &ptr)
             .worked({worker.world.out_of_room(pool)}))
        return;
    Block block = adopt(pool, ptr, size, 0);
    std::string bytes(block.size, 'x');
    INSIST(cistern_copy, bytes.data(), ptr, block.size);
    REQUIRE(bytes == std::string(block.size, '\0'));
    paint(block);
    worker.keep(block);
}

// The first stripe has come from the other block, as far as it fits.
void check_start(const Block &block, const Block &from, size_t size) {
    Block start = block;
    start.stamp = from.stamp;
    start.size = std::min({size, from.size, kib});
    check_contents(start);
}

void reallocate(Worker &worker) {
    std::optional<Block> old = worker.take([](const Block &block) { return block.size < 2 * mib; });
    if (!old) return;
    worker.settle(*old);
    const Pool &pool = one_in(2) ? *old->pool : any_pool(worker);
    const size_t size = one_in(2) ? any_size() : 4 + below(2 * old->size);
    const size_t alignment = any_alignment();
    void *ptr = old->ptr;
    if (!CALL(cistern_realloc, pool.handle, size, alignment, &ptr)
             .worked({worker.world.out_of_room(pool)})) {
        REQUIRE(ptr == old->ptr);
        return worker.keep(*old);
    }
    Block block = adopt(pool, ptr, size, alignment);
    check_start(block, *old, size);
    paint(block);
    worker.keep(block);
}

void copy(Worker &worker) {
    const std::optional<Block> from = worker.take_settled();
    if (!from) return;
    if (std::optional<Block> to = worker.take_settled()) {
        const size_t size = std::min({from->size, to->size, 256 * kib});
        INSIST(cistern_copy, to->ptr, from->ptr, size);
        check_start(*to, *from, size);
        paint(*to);
        worker.keep(*to);
    }
    worker.keep(*from);
}

void pass_on(Worker &worker) {
    const Block block = worker.world.blocks.exchange(worker.take_settled().value_or(Block{}));
    if (block.ptr != nullptr) worker.keep(block);
}

void look_up(Worker &worker) {
    if (worker.blocks.empty()) return;
    const Block &block = any_of(worker.blocks);
    const char *inside = block.ptr + below(block.size);
    REQUIRE(adopt(*block.pool, block.ptr, block.size, 0).size == block.size);
    REQUIRE(CALL(cistern_pool_of, inside) == block.pool->handle);
    auto info = sized<cistern_pointer_info>();
    INSIST(cistern_classify, inside, &info);
    REQUIRE(info.pool == block.pool->handle && info.kind == block.kind);

    // Nearby addresses are other threads', and may be freed or unmapped at this moment.
    const uintptr_t near = reinterpret_cast<uintptr_t>(block.ptr) + below(4 * mib) - 2 * mib;
    auto other = sized<cistern_block_info>();
    if (CALL(cistern_query, reinterpret_cast<void *>(near), &other)
            .worked({CISTERN_UNKNOWN_POINTER}))
        REQUIRE(near - reinterpret_cast<uintptr_t>(other.base) < other.size);
    CALL(cistern_pool_of, reinterpret_cast<void *>(near));
}

void misuse(Worker &worker) {
    if (worker.blocks.empty()) return;
    const Block &block = any_of(worker.blocks);
    void *ptr = nullptr;
    CALL(cistern_free, block.ptr + 1 + below(block.size - 1)).expect(CISTERN_UNKNOWN_POINTER);
    CALL(cistern_free, &ptr).expect(CISTERN_UNKNOWN_POINTER);
    CALL(cistern_alloc, block.pool->handle, 1, 3, &ptr).expect(CISTERN_INVALID_ARGUMENT);
    CALL(cistern_alloc, block.pool->handle, SIZE_MAX, 0, &ptr).expect(CISTERN_OUT_OF_MEMORY);
    CALL(cistern_fill, block.ptr, "", 1, block.size + 1).expect(CISTERN_INVALID_ARGUMENT);
    REQUIRE(*CALL(cistern_last_error) != '\0');
    REQUIRE(CALL(cistern_status_name, CISTERN_BUSY) == std::string_view{"CISTERN_BUSY"});
}

void name(Worker &worker) {
    // One handle takes a pool's frees off the fast path for good.
    std::optional<Block> block = worker.take([](const Block &each) {
        return !each.pool->is_heap() || each.pool->has("name=") || each.pool->has("shareable");
    });
    if (!block) return;
    uint64_t handle = 0;
    INSIST(cistern_block_get_handle, block->ptr + below(block->size), &handle);
    REQUIRE(handle != 0 && (block->handle == 0 || block->handle == handle));
    block->handle = handle;
    const std::string label = "the block with the handle " + std::to_string(handle);
    INSIST(cistern_block_set_label, block->ptr, label.c_str());
    std::array<char, CISTERN_LABEL_BYTES> text{};
    INSIST(cistern_block_get_label, block->ptr, text.data());
    cistern_pool *scope = one_in(2) ? block->pool->handle : nullptr;
    INSIST(cistern_handle_find, scope, label.c_str(), &handle);
    void *end = nullptr;
    INSIST(cistern_handle_resolve, scope, handle, block->size, &end);
    REQUIRE(label == text.data() && handle == block->handle && end == block->ptr + block->size);
    if (one_in(2)) return worker.keep(*block);
    worker.settle(*block);
    free_block(*block);
    CALL(cistern_handle_resolve, scope, handle, 0, &end).expect(CISTERN_STALE);
}

// A thread that starts, fills its caches and exits, while this one waits.
void send_errand(Worker &worker) {
    if (worker.is_on_errand) return;
    const auto leave_own_stream = [&] {
        for (Block &block : worker.blocks) {
            if (block.stream == worker.world.gpu.per_thread_stream()) worker.settle(block);
        }
    };
    leave_own_stream();
    worker.is_on_errand = true;
    std::thread{[&, seed = new_stamp()] {
        own_random().seed(seed ^ 0x5555'5555);
        worker.take_steps(below(30));
        leave_own_stream();
    }}.join();
    worker.is_on_errand = false;
}

}  // namespace

std::span<const Step> block_steps() {
    static constexpr Step steps[]{
        {"allocate", allocate, 150},
        {"free", free_one, 100},
        {"churn", churn, 10},
        {"allocate zeroed", allocate_zeroed, 15},
        {"reallocate", reallocate, 25},
        {"copy", copy, 20},
        {"pass a block on", pass_on, 60},
        {"look up", look_up, 50},
        {"misuse", misuse, 10},
        {"name", name, 15},
        {"send an errand", send_errand, 5},
    };
    return steps;
}

}  // namespace cistern::stress
