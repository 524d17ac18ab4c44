#include "test/system/stress/worker.hpp"

namespace cistern::stress {
namespace {

constexpr size_t most_kept_blocks = 40;
constexpr size_t stamp_bytes = sizeof(Block::stamp);

const Step &any_step() {
    static const std::vector<const Step *> tickets = [] {
        std::vector<const Step *> all;
        for (const auto steps : {array_steps(), block_steps(), callback_steps(), migration_steps(),
                                 pool_steps(), sharing_steps(), stream_steps()}) {
            for (const Step &step : steps) all.insert(all.end(), step.weight, &step);
        }
        return all;
    }();
    return *any_of(tickets);
}

void check_bytes(const Block &block, size_t offset, const char *bytes, size_t size) {
    if (std::memcmp(bytes, &block.stamp, stamp_bytes) == 0 &&
        std::memcmp(bytes, bytes + stamp_bytes, size - stamp_bytes) == 0)
        return;
    uint32_t found = block.stamp;
    size_t at = 0;
    for (; found == block.stamp && at < size; at += stamp_bytes)
        std::memcpy(&found, bytes + at, stamp_bytes);
    fail("the block of %zu bytes at %p in \"%s\" has %#x at %zu, and not %#x", block.size,
         static_cast<void *>(block.ptr), block.pool->spec.c_str(), found, offset + at - stamp_bytes,
         block.stamp);
}

}  // namespace

std::vector<Stripe> stripes_of(const Block &block) {
    constexpr size_t stripe_bytes = 2 * kib;
    const size_t size = block.size / stamp_bytes * stamp_bytes;
    if (size == 0) return {};
    if (size <= 8 * stripe_bytes || (size < mib && block.stamp % 16 == 1)) return {{0, size}};
    const size_t middle = block.stamp % (size / stripe_bytes) * stripe_bytes;
    return {{0, stripe_bytes}, {middle, stripe_bytes}, {size - stripe_bytes, stripe_bytes}};
}

uint32_t new_stamp() {
    return static_cast<uint32_t>(own_random()());
}

size_t any_size() {
    const size_t most = one_in(40) ? 9 * mib : one_in(4) ? mib : one_in(3) ? 64 * kib : kib;
    return stamp_bytes + below(most >> below(3));
}

size_t any_alignment() {
    return one_in(8) ? size_t{1} << below(one_in(8) ? 22 : 13) : 0;
}

Block adopt(const Pool &pool, void *ptr, size_t size, size_t alignment, const char *caller) {
    auto info = sized<cistern_block_info>();
    const size_t offset = below(size);
    if (!CALL(cistern_query, static_cast<char *>(ptr) + offset, &info)
             .worked({CISTERN_UNKNOWN_POINTER})) {
        fail("in %s, byte %zu of the %zu at %p in \"%s\" is in no live block; its start gives %s",
             caller, offset, size, ptr, pool.spec.c_str(),
             cistern_status_name(cistern_query(ptr, &info)));
    }
    REQUIRE(info.base == ptr && info.size >= size && info.pool == pool.handle);
    REQUIRE(info.kind == pool.kind || pool.has("fallback="));
    const size_t least_alignment = pool.is_plain_host() ? 16 : 256;
    REQUIRE(reinterpret_cast<uintptr_t>(ptr) % std::max(alignment, least_alignment) == 0);
    return {static_cast<char *>(ptr), info.size, &pool, info.kind};
}

void paint(Block &block) {
    block.stamp = new_stamp();
    for (const Stripe stripe : stripes_of(block)) {
        char *start = block.ptr + stripe.offset;
        if (block.stream) {
            INSIST(cistern_fill_async, start, &block.stamp, stamp_bytes, stripe.size,
                   *block.stream);
        } else {
            INSIST(cistern_fill, start, &block.stamp, stamp_bytes, stripe.size);
        }
    }
}

void check_contents(const Block &block) {
    if (block.stamp == 0) return;
    std::array<char, 64 * kib> buffer;
    for (const Stripe stripe : stripes_of(block)) {
        for (size_t done = 0; done < stripe.size; done += buffer.size()) {
            const size_t size = std::min(buffer.size(), stripe.size - done);
            const char *bytes = block.ptr + stripe.offset + done;
            if (block.kind == CISTERN_MEMORY_DEVICE) {
                INSIST(cistern_copy, buffer.data(), bytes, size);
                bytes = buffer.data();
            }
            check_bytes(block, stripe.offset + done, bytes, size);
        }
    }
}

void free_block(const Block &block) {
    while (!CALL(cistern_free, block.ptr).worked()) {
        adopt(*block.pool, block.ptr, block.size, 0);
        if (!block.stream) check_contents(block);
    }
}

cistern_stats stats_of(const Pool &pool) {
    auto stats = sized<cistern_stats>();
    INSIST(cistern_pool_stats, pool.handle, &stats);
    REQUIRE(stats.held_bytes <= stats.peak_held_bytes);
    REQUIRE(stats.peak_held_bytes <= stats.limit_bytes);
    REQUIRE(CALL(cistern_pool_held_bytes, pool.handle) <= stats.limit_bytes);
    return stats;
}

Worker::Worker(World &its_world) : world{its_world} {
    // So that what the program itself holds is the same at every audit.
    blocks.reserve(most_kept_blocks + 1);
    restless_blocks.reserve(most_kept_blocks);
    for (void *&stream : streams) stream = world.gpu.create_stream();
}

std::optional<Block> Worker::allocate(const Pool &pool, size_t size,
                                      std::optional<void *> stream) const {
    const size_t alignment = any_alignment();
    void *ptr = &ptr;
    const Outcome outcome =
        stream ? CALL(cistern_alloc_async, pool.handle, size, alignment, *stream, &ptr)
               : CALL(cistern_alloc, pool.handle, size, alignment, &ptr);
    if (!outcome.worked({world.out_of_room(pool)})) {
        REQUIRE(ptr == nullptr);
        return std::nullopt;
    }
    Block block = adopt(pool, ptr, size, alignment);
    block.stream = stream;
    paint(block);
    return block;
}

void Worker::settle(Block &block) const {
    if (block.stream) {
        INSIST(cistern_stream_synchronize, block.pool->handle, *block.stream);
        block.stream.reset();
    }
    check_contents(block);
}

void Worker::keep(const Block &block) {
    blocks.push_back(block);
    if (blocks.size() > most_kept_blocks) free_block(*take_settled());
}

std::optional<Block> Worker::take_settled() {
    std::optional<Block> block = take([](const Block &) { return true; });
    if (block) settle(*block);
    return block;
}

void *Worker::any_stream() const {
    if (world.traits.default_stream && one_in(6)) return nullptr;
    if (world.traits.per_thread_stream && one_in(8)) return world.gpu.per_thread_stream();
    return any_of(streams);
}

void Worker::release_stream(void *stream, bool from_all) const {
    for (const Pool &pool : world.pools) {
        if (from_all || world.traits.exclusive_streams || pool.has("streams=declared"))
            INSIST(cistern_stream_release, pool.handle, stream);
    }
}

void Worker::take_steps(size_t count) {
    const FaultScope faults{world.is_stormy};
    while (count != 0) {
        const Step &step = any_step();
        std::shared_lock<std::shared_mutex> inside;
        if (step.queues && !(inside = world.queues.try_enter())) continue;
        doing.store(step.name, std::memory_order_relaxed);
        step.take(*this);
        steps.fetch_add(1, std::memory_order_relaxed);
        --count;
    }
    doing.store(nullptr, std::memory_order_relaxed);
}

OwnPool::OwnPool(Worker &its_worker, const Recipe &recipe) : Pool{recipe}, worker{its_worker} {
    INSIST(cistern_pool_open, spec.c_str(), &handle);
}

OwnPool::~OwnPool() {
    for (const Block &block : blocks) free_block(block);
    if (one_in(2)) {
        INSIST(cistern_pool_trim, handle, 0);
        const cistern_stats stats = stats_of(*this);
        REQUIRE(stats.live_blocks == 0);
        // A thread under pressure may be ending a block's delay at this moment.
        if (stats.held_bytes != 0 && !has("debug=on"))
            fail("\"%s\" holds %zu bytes after its only thread's trim", spec.c_str(),
                 stats.held_bytes);
    }
    INSIST(cistern_pool_close, handle);
}

void OwnPool::fill() {
    for (size_t count = 1 + below(8); count != 0; --count) {
        const std::optional<Block> block = worker.allocate(*this, 4 + any_size() / 4);
        if (block) one_in(4) ? free_block(*block) : blocks.push_back(*block);
    }
}

void OwnPool::check() const {
    size_t live_bytes = 0;
    for (const Block &block : blocks) {
        check_contents(block);
        live_bytes += block.size;
    }
    const cistern_stats stats = stats_of(*this);
    REQUIRE(stats.live_blocks == blocks.size() && stats.live_bytes == live_bytes);
}

}  // namespace cistern::stress
