// The example pool with one op spoiled, for cistern check to catch: "os,pool=spoiled,spoil=...".
#include <cistern/plugin/plugin.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <iterator>

extern "C" const cistern_plugin *cistern_plugin_bump();

namespace {

enum class Spoil {
    alignment,
    overlap,
    scribble,
    misuse,
    query,
    count,
    reset,
    close,
    fork,
    order,
    trim
};

// The command opens one spec, so all the pools of a process agree.
std::atomic<Spoil> spoil;

const cistern_pool_ops &sound() {
    return *cistern_plugin_bump()->pool;
}

constexpr cistern_option options[]{
    {sizeof(cistern_option), "chunk", CISTERN_OPTION_SIZE, nullptr, "1MiB"},
    {sizeof(cistern_option), "spoil", CISTERN_OPTION_CHOICE,
     "alignment|overlap|scribble|misuse|query|count|reset|close|fork|order|trim", nullptr}};

cistern_status create(const cistern_pool_args *args, void **pool) {
    spoil = static_cast<Spoil>(args->services->option_number(args->options, "spoil"));
    return sound().create(args, pool);
}

void destroy(void *pool) {
    if (spoil != Spoil::close) sound().destroy(pool);
}

cistern_status allocate(void *pool, void *thread, size_t size, size_t alignment, void **ptr) {
    if (spoil == Spoil::alignment) alignment = std::min(alignment, size_t{256});
    // One size alone, so that most checks go on as usual.
    if (spoil == Spoil::overlap && size == 65) size = 64;
    const cistern_status status = sound().alloc(pool, thread, size, alignment, ptr);
    if (spoil == Spoil::scribble && status == CISTERN_OK && size == 65) {
        static_cast<char *>(*ptr)[-1] = 0;
    }
    return status;
}

cistern_status release(void *pool, void *thread, const cistern_range *range, void *ptr) {
    const cistern_status status = sound().free(pool, thread, range, ptr);
    return spoil == Spoil::misuse ? CISTERN_OK : status;
}

cistern_status query(void *pool, const cistern_range *range, const void *ptr, void **base,
                     size_t *size) {
    if (spoil == Spoil::query && ptr != range->base) return CISTERN_UNKNOWN_POINTER;
    return sound().query(pool, range, ptr, base, size);
}

void count(void *pool, size_t *live_blocks, size_t *live_bytes) {
    sound().count(pool, live_blocks, live_bytes);
    if (spoil == Spoil::count) *live_bytes /= 2;
}

cistern_status reset(void *pool) {
    if (spoil == Spoil::reset) std::abort();
    return sound().reset(pool);
}

// This is no fault: the op is optional.
cistern_status trim(void *pool, size_t keep_bytes) {
    return spoil == Spoil::trim ? CISTERN_OK : sound().trim(pool, keep_bytes);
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
    if (spoil == Spoil::order && group == CISTERN_POOL_GROUP_STREAMS) return &careless_stream_ops;
    return spoil == Spoil::fork ? nullptr : sound().get_group(pool, group);
}

cistern_pool_ops spoiled_ops() {
    cistern_pool_ops ops = sound();
    ops.options = options;
    ops.option_count = std::size(options);
    ops.create = create;
    ops.destroy = destroy;
    ops.alloc = allocate;
    ops.free = release;
    ops.query = query;
    ops.count = count;
    ops.reset = reset;
    ops.trim = trim;
    ops.get_group = get_group;
    return ops;
}

}  // namespace

CISTERN_PLUGIN_EXPORT const cistern_plugin *cistern_plugin_spoiled() {
    static const cistern_pool_ops ops = spoiled_ops();
    static const cistern_plugin plugin{sizeof plugin, CISTERN_PLUGIN_ABI_VERSION, "spoiled",
                                       nullptr, &ops};
    return &plugin;
}
