#include "pools/heap/plugin.hpp"

#include "pools/common/ops.hpp"
#include "pools/heap/heap.hpp"

namespace cistern::heap {
namespace {

using support::op;

cistern_status create(const cistern_pool_args *args, void **pool) {
    if (const size_t bytes = args->services->option_number(args->options, "slab_limit");
        !std::has_single_bit(bytes) || bytes < 4096 || bytes > largest_small_bytes) {
        return args->services->fail(CISTERN_INVALID_ARGUMENT,
                                    "slab_limit must be a power of two from 4KiB to 64KiB");
    }
    const cistern_services &services = *args->services;
    if (services.option_number(args->options, "split") == 0 && args->virtual_memory != nullptr)
        return services.fail(CISTERN_INVALID_ARGUMENT, "split=off needs backing=native");
    const size_t initial_bytes = services.option_number(args->options, "initial");
    const bool passes_idle_limit =
        services.option_text(args->options, "idle_limit") != nullptr &&
        initial_bytes > services.option_number(args->options, "idle_limit");
    if (passes_idle_limit || initial_bytes > std::min(args->limit_bytes, span_size_bound / 4)) {
        return services.fail(
            CISTERN_INVALID_ARGUMENT, "an initial size of %s is more than the pool may hold%s",
            kit::SizeText{initial_bytes}.c_str(), passes_idle_limit ? " idle" : "");
    }
    CISTERN_TRY(pools::create<Heap>(args, pool));
    const cistern_status status = static_cast<Heap *>(*pool)->take_initial();
    if (status != CISTERN_OK) static_cast<Heap *>(*pool)->destroy();
    return status;
}

cistern_status query(void *, const cistern_range *entry, const void *ptr, void **base,
                     size_t *size) {
    const Range &range = *static_cast<const Range *>(entry->cookie);
    const auto address = reinterpret_cast<uintptr_t>(ptr);
    uintptr_t start = 0;
    if (!range.contains(address) || !range.index.query(address, start, *size))
        return CISTERN_UNKNOWN_POINTER;
    *base = reinterpret_cast<void *>(start);
    return CISTERN_OK;
}

constexpr cistern_pool_stream_ops stream_ops{sizeof stream_ops, op<&Heap::alloc_async>,
                                             op<&Heap::free_async>, op<&Heap::record_stream>,
                                             op<&Heap::release_stream>};

constexpr cistern_pool_capture_ops capture_ops{sizeof capture_ops,     op<&Heap::begin_capture>,
                                               op<&Heap::end_capture>, op<&Heap::release_capture>,
                                               op<&Heap::has_graphs>,  op<&Heap::resume_capture>};

constexpr cistern_pool_partition_ops partition_ops{
    sizeof partition_ops, op<&Heap::create_partition>, op<&Heap::alloc_in_partition>,
    op<&Heap::release_partition>};

constexpr cistern_pool_placement_ops placement_ops{sizeof placement_ops, op<&Heap::place>,
                                                   op<&Heap::place_together>};
constexpr cistern_pool_rebinding_ops rebinding_ops{sizeof rebinding_ops, op<&Heap::rebind>};

constexpr cistern_pool_peak_ops peak_ops{sizeof peak_ops, op<&Heap::peak_bytes>,
                                         op<&Heap::restart_peak>};
constexpr cistern_pool_resizing_ops resizing_ops{sizeof resizing_ops, op<&Heap::resize>};

const void *get_group(void *pool, cistern_pool_group group) {
    switch (group) {
        case CISTERN_POOL_GROUP_STREAMS:
            return static_cast<Heap *>(pool)->has_streams() ? &stream_ops : nullptr;
        case CISTERN_POOL_GROUP_CAPTURES:
            return static_cast<Heap *>(pool)->has_streams() ? &capture_ops : nullptr;

        case CISTERN_POOL_GROUP_PARTITIONS:
            return &partition_ops;
        case CISTERN_POOL_GROUP_PLACEMENT:
            return &placement_ops;
        case CISTERN_POOL_GROUP_REBINDING:
            return &rebinding_ops;
        case CISTERN_POOL_GROUP_PEAK:
            return &peak_ops;
        case CISTERN_POOL_GROUP_RESIZING:
            return &resizing_ops;
        default:
            return pools::usual_group<Heap>(pool, group);
    }
}

constexpr std::array<cistern_option, 7> options{{
    {sizeof(cistern_option), "idle_limit", CISTERN_OPTION_SIZE, nullptr, nullptr},
    {sizeof(cistern_option), "initial", CISTERN_OPTION_SIZE, nullptr, nullptr},
    {sizeof(cistern_option), "replace", CISTERN_OPTION_BOOLEAN, nullptr, "on"},
    {sizeof(cistern_option), "reserve", CISTERN_OPTION_SIZE, nullptr, nullptr},
    {sizeof(cistern_option), "slab_limit", CISTERN_OPTION_SIZE, nullptr, "64KiB"},
    {sizeof(cistern_option), "slack", CISTERN_OPTION_PERCENTAGE, nullptr, "2%"},
    {sizeof(cistern_option), "split", CISTERN_OPTION_BOOLEAN, nullptr, "on"},
}};

constexpr cistern_pool_ops pool_ops = pools::ops_of<Heap>(create, query, options, get_group);

}  // namespace

constinit const cistern_plugin plugin{sizeof plugin, CISTERN_PLUGIN_ABI_VERSION, "heap", nullptr,
                                      &pool_ops};

}  // namespace cistern::heap
