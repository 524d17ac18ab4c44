#include "src/core/alloc/alloc.hpp"

#include "src/core/alloc/pressure.hpp"
#include "src/core/provider/streams.hpp"

namespace cistern::core {
namespace {

constexpr const char *alloc_name(Call call) {
    return call == Call::plain ? "cistern_alloc" : "cistern_alloc_async";
}

constexpr const char *free_name(Call call) {
    return call == Call::plain ? "cistern_free" : "cistern_free_async";
}

// In a pool with no stream order, a block is ready for any stream.
[[gnu::noinline]] cistern_status alloc_unordered(cistern_pool &pool, size_t size, size_t alignment,
                                                 void **ptr, void *stream) {
    if (cistern_stream_info info; is_present(pool.provider->streams))
        CISTERN_TRY(describe_stream(*pool.provider, stream, info));
    return alloc<Call::plain>(&pool, size, alignment, ptr);
}

template <Call call>
inline cistern_status alloc_in(cistern_pool &pool, void *thread, size_t size, size_t alignment,
                               void **ptr, void *stream) {
    *ptr = nullptr;
    if (call == Call::on_stream && !is_present(pool.streams))
        return alloc_unordered(pool, size, alignment, ptr, stream);
    alignment = std::max(alignment, pool.least_alignment);
    cistern_status status = check_memory(pool);
    if (status == CISTERN_OK) {
        status = call == Call::plain
                     ? pool.ops.alloc(pool.state, thread, size, alignment, ptr)
                     : pool.streams.alloc(pool.state, thread, size, alignment, stream, ptr);
    }
    if (status == CISTERN_OK) [[likely]]
        return status;
    if (status == CISTERN_UNAVAILABLE) notice_reset(pool);
    if (status == CISTERN_OUT_OF_MEMORY)
        status = alloc_under_pressure(pool, size, alignment,
                                      call == Call::plain ? Order{} : Order{stream}, ptr);
    return ExclusiveAccess::has_awaited_turn(status)
               ? alloc<call>(&pool, size, alignment, ptr, stream)
               : status;
}

template <Call call>
[[gnu::noinline]] cistern_status alloc_unusual(cistern_pool *pool, size_t size, size_t alignment,
                                               void **ptr, void *stream) {
    const cistern_status status = ExclusiveAccess::in_turn(
        [&] { return check_request(pool, size, alignment, ptr, alloc_name(call)); });
    if (pool == nullptr || ptr == nullptr || status != CISTERN_OK || size == 0) return status;
    return alloc_in<call>(*pool, thread_in(*pool), size, alignment, ptr, stream);
}

template <Call call>
cistern_status free_when_admitted(cistern_pool &pool, void *ptr, void *stream) {
    CISTERN_TRY(pool.access.admit_free_of(ptr, free_name(call)));
    return free_admitted<call>(pool, ptr, stream);
}

template <Call call>
[[gnu::noinline, gnu::cold]] cistern_status after_failed_free(cistern_pool &pool, void *ptr,
                                                              void *stream, cistern_status status) {
    if (status == CISTERN_UNKNOWN_POINTER) return refuse_pointer(ptr, free_name(call));
    if (ExclusiveAccess::was_turned_back(status))
        return free_when_admitted<call>(pool, ptr, stream);
    // A reset has ended the stream's work, and the pool will not give the block out again.
    const bool is_over =
        call == Call::on_stream && status == CISTERN_UNAVAILABLE && notice_reset(pool);
    return is_over ? free<Call::plain>(ptr, nearest_range(ptr)) : status;
}

cistern_status wait_for_stream(cistern_pool &pool, void *ptr, void *stream) {
    const bool has_streams = is_present(pool.provider->streams);
    if (!has_streams && !pool.extensions.may_be_attached_to(ptr)) return CISTERN_OK;
    cistern_block_info block{};
    if (locate(ptr, block) != Ownership::live || block.base != ptr) return CISTERN_UNKNOWN_POINTER;
    return has_streams ? synchronize(*pool.provider, stream)
                       : pool.extensions.ask(&Extension::await, block, stream);
}

// In a pool with no stream order, the host waits.
[[gnu::noinline]] cistern_status free_unordered(cistern_pool &pool, void *ptr, void *stream) {
    const cistern_status status = wait_for_stream(pool, ptr, stream);
    return status == CISTERN_OK ? free<Call::plain>(ptr, nearest_range(ptr))
                                : after_failed_free<Call::on_stream>(pool, ptr, stream, status);
}

template <Call call>
inline cistern_status free_by_op(const MappedRange &found, void *thread, void *ptr, void *stream) {
    const cistern_pool &pool = *found.owner;
    return call == Call::plain ? pool.ops.free(pool.state, thread, &found.range, ptr)
                               : pool.streams.free(pool.state, thread, &found.range, ptr, stream);
}

template <Call call>
[[gnu::noinline]] cistern_status free_announced(const MappedRange &found, void *thread, void *ptr,
                                                void *stream) {
    const auto release = [&] { return free_by_op<call>(found, thread, ptr, stream); };
    const auto around = [ptr](Extension &extension, const Extension::Release &inner) {
        return extension.freeing(ptr, inner);
    };
    return found.owner->extensions.surround(around, std::cref(release));
}

template <Call call>
inline cistern_status free_in(const MappedRange &found, void *thread, void *ptr, void *stream) {
    cistern_pool &pool = *found.owner;
    if (call == Call::on_stream && !is_present(pool.streams))
        return free_unordered(pool, ptr, stream);
    const cistern_status status = pool.extensions.may_be_attached_to(ptr)
                                      ? free_announced<call>(found, thread, ptr, stream)
                                      : free_by_op<call>(found, thread, ptr, stream);
    return status == CISTERN_OK ? status : after_failed_free<call>(pool, ptr, stream, status);
}

template <Call call>
[[gnu::noinline]] cistern_status free_unusual(void *ptr, void *stream) {
    if (ptr == nullptr) return CISTERN_OK;
    if (const MappedRange *found = find_range(ptr);
        found != nullptr && found->owner->mode == PoolMode::open)
        return free_in<call>(*found, thread_in(*found->owner), ptr, stream);
    cistern_block_info block{};
    if (locate(ptr, block) != Ownership::live || block.base != ptr)
        return refuse_pointer(ptr, free_name(call));
    return block.pool->mode == PoolMode::inherited
               ? CISTERN_OK
               : free_when_admitted<call>(*block.pool, ptr, stream);
}

}  // namespace

cistern_status check_request(const cistern_pool *pool, size_t size, size_t alignment, void **ptr,
                             const char *function) {
    if (ptr == nullptr) return fail_null(function, "ptr");
    *ptr = nullptr;
    if (pool == nullptr) return fail_null(function, "pool");
    CISTERN_TRY(check_usable(pool, function));
    CISTERN_TRY(pool->access.admit_alloc(function));
    if (!is_power_of_two_or_zero(alignment)) {
        return fail(CISTERN_INVALID_ARGUMENT,
                    "%s: alignment %zu is not a power of two, or 0 for the default", function,
                    alignment);
    }
    if (size == 0 || std::max(size, alignment) <= largest_request_bytes) return CISTERN_OK;
    return fail(CISTERN_OUT_OF_MEMORY,
                "%s: cannot allocate %zu bytes at alignment %zu: no address space is that large",
                pool->provider->name.c_str(), size, alignment);
}

template <Call call>
cistern_status alloc(cistern_pool *pool, size_t size, size_t alignment, void **ptr, void *stream) {
    const bool is_valid = pool != nullptr && ptr != nullptr &&
                          ((size - 1) | alignment) < largest_request_bytes &&
                          is_power_of_two_or_zero(alignment);
    void *thread = is_valid ? usual_thread_in(*pool) : nullptr;
    if (thread == nullptr) [[unlikely]]
        return alloc_unusual<call>(pool, size, alignment, ptr, stream);
    return alloc_in<call>(*pool, thread, size, alignment, ptr, stream);
}

template <Call call>
cistern_status free(void *ptr, const MappedRange *nearest, void *stream) {
    void *thread =
        nearest != nullptr && nearest->contains(ptr) ? usual_thread_in(*nearest->owner) : nullptr;
    if (thread == nullptr) [[unlikely]]
        return free_unusual<call>(ptr, stream);
    return free_in<call>(*nearest, thread, ptr, stream);
}

template <Call call>
cistern_status free_admitted(cistern_pool &pool, void *ptr, void *stream) {
    const MappedRange *found = find_range(ptr);
    if (found == nullptr || found->owner != &pool) return refuse_pointer(ptr, free_name(call));
    return free_in<call>(*found, thread_in(pool), ptr, stream);
}

template cistern_status alloc<Call::plain>(cistern_pool *, size_t, size_t, void **, void *);
template cistern_status alloc<Call::on_stream>(cistern_pool *, size_t, size_t, void **, void *);
template cistern_status free<Call::plain>(void *, const MappedRange *, void *);
template cistern_status free<Call::on_stream>(void *, const MappedRange *, void *);
template cistern_status free_admitted<Call::plain>(cistern_pool &, void *, void *);

}  // namespace cistern::core
