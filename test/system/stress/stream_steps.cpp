// Stream order. Blocks are freed with writes still queued, which would spoil a later owner's stamp.
#include <thread>

#include "test/system/stress/worker.hpp"

namespace cistern::stress {
namespace {

const Pool &any_pool(const Worker &worker) {
    return worker.world.any_pool(
        [](const Pool &pool) { return (pool.is_heap() && !pool.is_plain_host()) || one_in(4); });
}

void free_on(const Block &block, void *stream) {
    while (!CALL(cistern_free_async, block.ptr, stream).worked())
        adopt(*block.pool, block.ptr, block.size, 0);
}

void allocate(Worker &worker) {
    if (const auto block = worker.allocate(any_pool(worker), any_size(), worker.any_stream()))
        worker.keep(*block);
}

void free_with_work(Worker &worker) {
    std::optional<Block> block = worker.take([](const Block &) { return true; });
    if (!block) return;
    if (!block->stream || one_in(2)) {
        worker.settle(*block);
        block->stream = worker.any_stream();
    }
    paint(*block);
    free_on(*block, *block->stream);
}

// Long enough for a busy stream's frees to skip their events.
void scribble(Worker &worker) {
    const Pool &pool = any_pool(worker);
    void *stream = worker.any_stream();
    const bool is_long = pool.is_heap() && one_in(10);
    for (size_t count = is_long ? 80 : 3; count != 0; --count) {
        if (const auto block = worker.allocate(pool, is_long ? 200 : any_size(), stream))
            free_on(*block, stream);
    }
}

// The work of the block's last owner may still be pending, which this one cannot know.
void free_unused(Worker &worker) {
    const Pool &pool = any_pool(worker);
    void *stream = worker.any_stream();
    void *ptr = nullptr;
    if (!CALL(cistern_alloc_async, pool.handle, any_size(), 0, stream, &ptr)
             .worked({worker.world.out_of_room(pool)}))
        return;
    const Block block = adopt(pool, ptr, 1, 0);
    one_in(2) ? free_block(block) : free_on(block, worker.any_stream());
}

// Among so many threads little work stays queued for long. So here a stream has a backlog on a
// block, in a pool with no other memory to give to the next stream.
void hand_over(Worker &worker) {
    const Pool &like = worker.world.any_pool([](const Pool &each) {
        return each.is_heap() && !each.is_plain_host() && !each.has("name=");
    });
    const OwnPool pool{worker, like};
    const size_t size = 2 * mib - below(kib);
    void *first = worker.streams.front();
    const std::optional<Block> old = worker.allocate(pool, size, first);
    if (!old) return;
    for (int count = 0; count < 40; ++count) worker.world.gpu.queue_write(old->ptr, 0, kib, first);
    free_on(*old, first);
    std::optional<Block> next = worker.allocate(pool, size, worker.streams.back());
    if (!next) return;
    worker.settle(*next);
    worker.world.gpu.synchronize(first);
    check_contents(*next);
    free_block(*next);
}

void replace_stream(Worker &worker, void *&stream) {
    for (Block &block : worker.blocks) {
        if (block.stream == stream) worker.settle(block);
    }
    worker.release_stream(stream, one_in(4));
    worker.world.gpu.destroy_stream(stream);
    stream = worker.world.gpu.create_stream();
}

// The stream goes on being used.
void release_stream(Worker &worker) {
    INSIST(cistern_stream_release, any_pool(worker).handle, any_of(worker.streams));
}

void use_on_second_stream(Worker &worker) {
    std::optional<Block> block = worker.take_settled();
    if (!block) return;
    const bool vanishes = one_in(8);
    void *&own = any_of(worker.streams);
    block->stream = vanishes ? own : worker.any_stream();
    INSIST(cistern_record_stream, block->ptr + below(block->size), *block->stream);
    paint(*block);
    if (vanishes) replace_stream(worker, own);
    if (!vanishes && one_in(3)) return worker.keep(*block);
    one_in(2) ? free_block(*block) : free_on(*block, worker.any_stream());
}

void use_own_stream(Worker &worker) {
    const Pool &pool =
        worker.world.any_pool([](const Pool &each) { return !each.is_plain_host(); });
    void *stream = nullptr;
    INSIST(cistern_stream_create, pool.handle, &stream);
    if (const std::optional<Block> from = worker.allocate(pool, 4 + below(8 * kib), stream)) {
        if (std::optional<Block> to = worker.allocate(pool, from->size, stream)) {
            INSIST(cistern_copy_async, to->ptr, from->ptr, from->size, stream);
            Block copied = *to;
            copied.size = from->size;
            copied.stamp = from->stamp;
            worker.settle(copied);
            paint(*to);
            free_on(*to, stream);
        }
        free_on(*from, stream);
    }
    INSIST(cistern_stream_destroy, pool.handle, stream);
}

void give_hints(Worker &worker) {
    std::optional<Block> block = worker.take(
        [](const Block &each) { return each.kind == CISTERN_MEMORY_MANAGED || one_in(20); });
    if (!block) return;
    const auto judge = [&](const Outcome &outcome) {
        if (block->kind != CISTERN_MEMORY_MANAGED) return outcome.expect(CISTERN_UNSUPPORTED);
        outcome.allow({worker.world.traits.every_hint ? CISTERN_OK : CISTERN_UNSUPPORTED});
    };
    const auto advice = static_cast<cistern_advice>(CISTERN_ADVICE_READ_MOSTLY + below(6));
    const int32_t device = one_in(2) ? 0 : CISTERN_DEVICE_HOST;
    judge(CALL(cistern_advise, block->ptr, block->size, advice, device));
    if (!block->stream) block->stream = worker.any_stream();
    judge(CALL(cistern_prefetch, block->ptr, block->size, device, *block->stream));
    worker.keep(*block);
}

void use_registered_memory(Worker &worker) {
    constexpr size_t page_bytes = 4 * kib;
    struct alignas(page_bytes) {
        std::array<uint32_t, page_bytes / sizeof(uint32_t)> words;
    } page{};
    const Pool &pool =
        worker.world.any_pool([](const Pool &each) { return !each.is_plain_host(); });
    void *stream = worker.any_stream();
    std::optional<Block> block = worker.allocate(pool, page_bytes, stream);
    if (!block) return;
    INSIST(cistern_host_register, pool.handle, &page, page_bytes);
    CALL(cistern_host_register, pool.handle, &page, page_bytes).expect(CISTERN_BUSY);
    INSIST(cistern_copy_async, &page, block->ptr, 2 * kib, stream);
    worker.settle(*block);
    REQUIRE(page.words.front() == block->stamp && page.words.back() == 0);
    INSIST(cistern_host_unregister, &page);
    worker.keep(*block);
}

// The graph's temporaries must stay its own, while all other threads allocate.
void capture(Worker &worker) {
    World &world = worker.world;
    const Pool &pool = world.any_pool(
        [](const Pool &each) { return each.is_heap() && each.kind == CISTERN_MEMORY_DEVICE; });
    if (world.is_stormy || !world.has_captures()) return;
    std::optional<Block> result = worker.allocate(pool, kib);
    if (!result) return;
    void *stream = any_of(worker.streams);
    const bool is_bracketed = pool.has("streams=declared") || one_in(2);
    // A pool with streams=declared may use a stream at any time, until a release or a bracket.
    if (!is_bracketed) worker.release_stream(stream, false);
    std::optional<FaultScope> faults{is_bracketed};
    cistern_capture *bracket = nullptr;
    if (is_bracketed) INSIST(cistern_capture_begin, pool.handle, stream, &bracket);
    world.gpu.begin_capture(stream, test::CaptureMode::thread_local_only);
    Block expected = *result;
    expected.size = kib;
    for (size_t count = 1 + below(4); count != 0; --count) {
        const std::optional<Block> temporary = worker.allocate(pool, kib + any_size(), stream);
        if (!temporary) continue;
        INSIST(cistern_copy_async, result->ptr, temporary->ptr, kib, stream);
        expected.stamp = temporary->stamp;
        free_on(*temporary, stream);
    }
    // So that other threads do run into it.
    std::this_thread::sleep_for(std::chrono::microseconds(300));
    std::unique_ptr<test::CapturedGraph> graph = world.gpu.end_graph(stream);
    if (graph == nullptr) fail("a capture in \"%s\" was spoiled", pool.spec.c_str());
    if (is_bracketed) INSIST(cistern_capture_end, bracket);
    faults.reset();

    for (size_t count = 1 + below(2); count != 0; --count) {
        graph->launch(stream);
        if (const auto block = worker.allocate(pool, any_size(), worker.any_stream()))
            worker.keep(*block);
        expected.stream = stream;
        worker.settle(expected);
    }
    graph.reset();
    CALL(cistern_capture_release, bracket);
    paint(*result);
    worker.keep(*result);
}

// The first block is freed and restored in turn with others that may have had its memory.
void use_partition(Worker &worker) {
    const Pool &pool = any_of(worker.world.pools);
    const bool has_partitions = pool.is_heap() && !pool.has("fallback=");
    cistern_partition *partition = nullptr;
    if (!CALL(cistern_partition_create, pool.handle, &partition)
             .worked({has_partitions ? CISTERN_OK : CISTERN_UNSUPPORTED}))
        return;
    std::optional<Block> first;
    for (size_t count = 1 + below(4); count != 0; --count) {
        const size_t size = any_size();
        void *ptr = nullptr;
        if (!CALL(cistern_partition_alloc, partition, size, 0, &ptr)
                 .worked({worker.world.out_of_room(pool)}))
            continue;
        Block block = adopt(pool, ptr, size, 0);
        paint(block);
        if (!first) first = block;
        check_contents(block);
        free_block(block);
    }
    if (first) {
        INSIST(cistern_partition_restore, partition, first->size, 0, first->ptr);
        paint(*first);
    }
    CALL(cistern_partition_release, partition);
    if (first) worker.keep(*first);
}

void bracket_nothing(Worker &worker) {
    const Pool &pool = any_of(worker.world.pools);
    if (pool.is_heap() && !pool.is_plain_host()) return;
    cistern_capture *bracket = nullptr;
    const Outcome begun =
        CALL(cistern_capture_begin, pool.handle, any_of(worker.streams), &bracket);
    begun.expect(pool.is_plain_host() ? CISTERN_OK : CISTERN_UNSUPPORTED);
    if (bracket != nullptr && one_in(2)) {
        INSIST(cistern_capture_end, bracket);
        INSIST(cistern_capture_resume, bracket, any_of(worker.streams));
    }
    CALL(cistern_capture_release, bracket);
}

}  // namespace

std::span<const Step> stream_steps() {
    static constexpr Step steps[]{
        {"allocate on a stream", allocate, 130, true},
        {"free with work pending", free_with_work, 100, true},
        {"scribble", scribble, 40, true},
        {"free unused", free_unused, 30, true},
        {"use on a second stream", use_on_second_stream, 50, true},
        {"replace a stream", [](Worker &own) { replace_stream(own, any_of(own.streams)); }, 8,
         true},
        {"hand a block over", hand_over, 6, true},
        {"release a stream", release_stream, 15, true},
        {"use a stream of Cistern's", use_own_stream, 8, true},
        {"give hints", give_hints, 15, true},
        {"use registered memory", use_registered_memory, 5, true},
        {"capture", capture, 15, true},
        {"use a partition", use_partition, 10},
        {"bracket nothing", bracket_nothing, 5},
    };
    return steps;
}

}  // namespace cistern::stress
