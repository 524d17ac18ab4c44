// A pool with a fault of the test's choosing, for --verify to catch: "os,pool=faulty,fault=...".
#include <cistern/plugin/kit.hpp>

#include <algorithm>
#include <map>

namespace {

constexpr size_t segment_bytes = size_t{64} << 20;

enum class Fault { none, overlap, first_byte, last_byte, inside, stream_order };

constexpr cistern_option fault_option{sizeof(cistern_option), "fault", CISTERN_OPTION_CHOICE,
                                      "none|overlap|first_byte|last_byte|inside|stream_order",
                                      "none"};

// A stack in one segment, for one thread.
struct Pool {
    const cistern_services *services;
    cistern_pool *owner;
    Fault fault;
    void *segment = nullptr;
    const cistern_range *range = nullptr;
    std::map<char *, size_t> blocks{};
};

Pool &self(void *pool) {
    return *static_cast<Pool *>(pool);
}

cistern_status create(const cistern_pool_args *args, void **result) {
    const cistern_services *services = args->services;
    const auto fault = static_cast<Fault>(services->option_number(args->options, "fault"));
    *result = new Pool{services, args->owner, fault};
    return CISTERN_OK;
}

void destroy(void *pointer) {
    const Pool &pool = self(pointer);
    if (pool.range != nullptr) pool.services->range_remove(pool.range);
    if (pool.segment != nullptr) {
        pool.services->segment_free(pool.owner, pool.segment, segment_bytes);
    }
    delete &pool;
}

cistern_status take_segment(Pool &pool) {
    const cistern_services &services = *pool.services;
    const cistern_status status =
        services.segment_alloc(pool.owner, segment_bytes, CISTERN_SOURCE_ANY, &pool.segment);
    if (status != CISTERN_OK) return status;
    return services.range_insert(pool.owner, pool.segment, segment_bytes, nullptr, &pool.range);
}

// Harms the topmost block, and returns where the next one starts.
char *misbehave(Fault fault, char *base, size_t size) {
    if (fault == Fault::overlap) return base + size - 16;
    if (fault == Fault::first_byte) base[0] = 0;
    if (fault == Fault::last_byte) base[size - 1] = 0;
    if (fault == Fault::inside) std::fill_n(base + 4096, size_t{2} << 20, 0);
    return base + cistern::kit::align_up(size, 256);
}

cistern_status allocate(void *pointer, void * /*thread*/, size_t size, size_t /*alignment*/,
                        void **ptr) {
    Pool &pool = self(pointer);
    if (pool.segment == nullptr) {
        if (const cistern_status status = take_segment(pool); status != CISTERN_OK) return status;
    }
    char *base = static_cast<char *>(pool.segment);
    if (!pool.blocks.empty()) {
        base = misbehave(pool.fault, pool.blocks.rbegin()->first, pool.blocks.rbegin()->second);
    }
    pool.blocks[base] = size;
    *ptr = base;
    return CISTERN_OK;
}

cistern_status release(void *pool, void * /*thread*/, const cistern_range * /*range*/, void *ptr) {
    return self(pool).blocks.erase(static_cast<char *>(ptr)) == 1 ? CISTERN_OK
                                                                  : CISTERN_UNKNOWN_POINTER;
}

cistern_status query(void *pool, const cistern_range * /*range*/, const void *ptr, void **base,
                     size_t *size) {
    for (const auto &[start, length] : self(pool).blocks) {
        if (ptr < start || ptr >= start + length) continue;
        *base = start;
        *size = length;
        return CISTERN_OK;
    }
    return CISTERN_UNKNOWN_POINTER;
}

void count(void *pool, size_t *live_blocks, size_t *live_bytes) {
    *live_blocks = self(pool).blocks.size();
    *live_bytes = 0;
    for (const auto &block : self(pool).blocks) *live_bytes += block.second;
}

cistern_status reset(void *pool) {
    self(pool).blocks.clear();
    return CISTERN_OK;
}

// It claims to keep stream order, so that the core does not, and then ignores the stream.
constexpr cistern_pool_stream_ops careless_stream_ops{
    sizeof(cistern_pool_stream_ops),
    [](void *pool, void *thread, size_t size, size_t alignment, void *, void **ptr) {
        return allocate(pool, thread, size, alignment, ptr);
    },
    [](void *pool, void *thread, const cistern_range *range, void *ptr, void *) {
        return release(pool, thread, range, ptr);
    },
    [](void *, const cistern_range *, void *, void *) { return CISTERN_OK; },
    [](void *, void *) { return CISTERN_OK; }};

const void *get_group(void *pool, cistern_pool_group group) {
    const bool careless = self(pool).fault == Fault::stream_order;
    return careless && group == CISTERN_POOL_GROUP_STREAMS ? &careless_stream_ops : nullptr;
}

constexpr cistern_pool_ops ops{sizeof ops, &fault_option, 1,     create, destroy, allocate,
                               release,    query,         count, reset,  nullptr, get_group};

constexpr cistern_plugin plugin{sizeof plugin, CISTERN_PLUGIN_ABI_VERSION, "faulty", nullptr, &ops};

}  // namespace

CISTERN_PLUGIN_EXPORT const cistern_plugin *cistern_plugin_faulty() {
    return &plugin;
}
