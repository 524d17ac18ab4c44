#include "src/core/pool/layer.hpp"

#include "src/support/bind.hpp"

namespace cistern::core {
namespace {

using support::op;

Layer &from(void *state) {
    return *static_cast<Layer *>(state);
}

template <typename Group>
void replace(Group &group, const Group &with) {
    if (is_present(group)) group = with;
}

}  // namespace

// Becomes the op that it initialises, and calls that of the tables below.
template <auto Group, auto Op>
struct Layer::Relay {
    template <typename Result, typename... Arguments>
    using Function = Result (*)(void *, Arguments...);

    template <typename Result, typename... Arguments>
    constexpr operator Function<Result, Arguments...>() const {
        return [](void *state, Arguments... arguments) {
            const PoolTables &inner = from(state).inner_;
            return ((inner.*Group).*Op)(inner.state, arguments...);
        };
    }
};

Layer::Layer(cistern_pool &pool) noexcept : pool_{pool}, inner_{pool} {
    pool.state = this;
    pool.ops = {};
    pool.ops.destroy = [](void *state) {
        from(state).destroy();
        delete &from(state);
    };
    pool.ops.alloc = [](void *state, void *thread, size_t size, size_t alignment, void **ptr) {
        return from(state).alloc(thread, size, alignment, std::nullopt, ptr);
    };
    pool.ops.free = [](void *state, void *thread, const cistern_range *range, void *ptr) {
        return from(state).free(thread, range, ptr, std::nullopt);
    };
    pool.ops.query = op<&Layer::query>;
    pool.ops.count = op<&Layer::count>;
    pool.ops.reset = op<&Layer::reset>;
    pool.ops.trim = op<&Layer::trim>;
    replace(pool.streams,
            {sizeof pool.streams,
             [](void *state, void *thread, size_t size, size_t alignment, void *stream,
                void **ptr) { return from(state).alloc(thread, size, alignment, stream, ptr); },
             [](void *state, void *thread, const cistern_range *range, void *ptr, void *stream) {
                 return from(state).free(thread, range, ptr, stream);
             },
             op<&Layer::record>, Relay<&PoolTables::streams, &cistern_pool_stream_ops::release>{}});
    replace(pool.threads,
            {sizeof pool.threads, Relay<&PoolTables::threads, &cistern_pool_thread_ops::attach>{},
             Relay<&PoolTables::threads, &cistern_pool_thread_ops::detach>{}});
    replace(pool.quiesce,
            {sizeof pool.quiesce, Relay<&PoolTables::quiesce, &cistern_pool_quiesce_ops::pause>{},
             Relay<&PoolTables::quiesce, &cistern_pool_quiesce_ops::resume>{}});
    replace(pool.captures,
            {sizeof pool.captures, Relay<&PoolTables::captures, &cistern_pool_capture_ops::begin>{},
             Relay<&PoolTables::captures, &cistern_pool_capture_ops::end>{},
             Relay<&PoolTables::captures, &cistern_pool_capture_ops::release>{},
             Relay<&PoolTables::captures, &cistern_pool_capture_ops::has_graphs>{},
             Relay<&PoolTables::captures, &cistern_pool_capture_ops::resume>{}});
    if (inner_.captures.resume == nullptr) pool.captures.resume = nullptr;
    if (inner_.captures.has_graphs == nullptr) pool.captures.has_graphs = nullptr;
    replace(pool.partitions,
            {sizeof pool.partitions,
             Relay<&PoolTables::partitions, &cistern_pool_partition_ops::create>{},
             op<&Layer::alloc_in_partition>,
             Relay<&PoolTables::partitions, &cistern_pool_partition_ops::release>{}});
    replace(pool.walk, {sizeof pool.walk, op<&Layer::walk>, op<&Layer::keep_alignment>});
    replace(pool.placement,
            {sizeof pool.placement, op<&Layer::place>,
             inner_.placement.place_together == nullptr ? nullptr : op<&Layer::place_together>});
    replace(pool.peak, {sizeof pool.peak, op<&Layer::peak_bytes>, op<&Layer::restart_peak>});
    replace(pool.resizing, {sizeof pool.resizing, op<&Layer::resize>});
    replace(pool.rebinding, {sizeof pool.rebinding,
                             Relay<&PoolTables::rebinding, &cistern_pool_rebinding_ops::rebind>{}});
}

void Layer::destroy() {
    inner_.ops.destroy(inner_.state);
}

cistern_status Layer::alloc(void *thread, size_t size, size_t alignment, Order order, void **ptr) {
    return order ? inner_.streams.alloc(inner_.state, thread, size, alignment, *order, ptr)
                 : inner_.ops.alloc(inner_.state, thread, size, alignment, ptr);
}

cistern_status Layer::free(void *thread, const cistern_range *range, void *ptr, Order order) {
    return order ? inner_.streams.free(inner_.state, thread, range, ptr, *order)
                 : inner_.ops.free(inner_.state, thread, range, ptr);
}

cistern_status Layer::alloc_in_partition(void *partition, size_t size, size_t alignment,
                                         const cistern_range *range, void **ptr) {
    return inner_.partitions.alloc(inner_.state, partition, size, alignment, range, ptr);
}

cistern_status Layer::record(const cistern_range *range, void *ptr, void *stream) {
    return inner_.streams.record(inner_.state, range, ptr, stream);
}

cistern_status Layer::query(const cistern_range *range, const void *ptr, void **base,
                            size_t *size) {
    return inner_.ops.query(inner_.state, range, ptr, base, size);
}

void Layer::count(size_t *live_blocks, size_t *live_bytes) {
    inner_.ops.count(inner_.state, live_blocks, live_bytes);
}

size_t Layer::peak_bytes() {
    return inner_.peak.peak_bytes(inner_.state);
}

void Layer::restart_peak() {
    inner_.peak.restart_peak(inner_.state);
}

cistern_status Layer::resize(void *thread, const cistern_range *range, void **ptr,
                             const cistern_resize *request) {
    return inner_.resizing.resize(inner_.state, thread, range, ptr, request);
}

cistern_status Layer::reset() {
    return inner_.ops.reset(inner_.state);
}

cistern_status Layer::trim(size_t keep_bytes) {
    return inner_.ops.trim == nullptr ? CISTERN_OK : inner_.ops.trim(inner_.state, keep_bytes);
}

void Layer::walk(void (*visit)(const cistern_block_record *, void *), void *data) {
    inner_.walk.walk(inner_.state, visit, data);
}

int32_t Layer::keep_alignment(const cistern_range *range, void *ptr, size_t alignment) {
    return inner_.walk.keep_alignment(inner_.state, range, ptr, alignment);
}

cistern_status Layer::place(const cistern_block_record *const *blocks, size_t count) {
    return inner_.placement.place(inner_.state, blocks, count);
}

cistern_status Layer::place_together(const cistern_block_record *const *blocks, size_t count,
                                     uintptr_t *shift) {
    return inner_.placement.place_together(inner_.state, blocks, count, shift);
}

}  // namespace cistern::core
