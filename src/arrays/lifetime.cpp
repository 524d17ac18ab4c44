// Making arrays, and counting their references.
#include <cistern/cistern.h>

#include <map>
#include <span>

#include "src/arrays/array.hpp"
#include "src/arrays/array_blocks.hpp"
#include "src/core/base/abi.hpp"
#include "src/core/base/assembly.hpp"
#include "src/core/base/locks.hpp"
#include "src/core/base/log.hpp"
#include "src/core/map/address_map.hpp"
#include "src/core/pool/call_context.hpp"
#include "src/core/pool/pool.hpp"
#include "src/core/provider/provider_factory.hpp"
#include "src/support/try.hpp"

namespace cistern::arrays {

using namespace core;

namespace {

// Guarded by locks::tables.
struct Records {
    std::map<const void *, cistern_array *> detached;
    cistern_array *oldest_released = nullptr;
    cistern_array *newest_released = nullptr;
    size_t released_count = 0;
};

Records &records() {
    static constinit Records *all = nullptr;
    if (all == nullptr) all = new Records;
    return *all;
}

cistern_array *blank_array() {
    constexpr size_t least_released_count = 1024;
    const std::lock_guard lock{locks::tables};
    Records &all = records();
    if (all.released_count <= least_released_count) return new cistern_array;
    --all.released_count;
    return std::exchange(all.oldest_released, all.oldest_released->next_released);
}

// A created stream may be gone by now, so it was recorded instead. A driver with no default stream
// refuses the first call.
cistern_status free_copy(const cistern_array &array, const cistern_array::Copy &copy) {
    if (holds_other_range(*copy.pool, copy.data, std::max<size_t>(array.bytes, 1)))
        return fail(CISTERN_BUSY, "another pool draws on the array; close that pool first");
    const cistern_status status =
        array.stream == nullptr ? cistern_free_async(copy.data, nullptr) : CISTERN_INVALID_ARGUMENT;
    return status == CISTERN_INVALID_ARGUMENT ? cistern_free(copy.data) : status;
}

void destroy(cistern_array &array) {
    for (cistern_array::Copy *copy : {&array.mirror, &array.device}) {
        if (copy->data != nullptr)
            insist("the memory of a released array stays live",
                   [&] { return free_copy(array, *copy); });
        if (copy->pool == nullptr) continue;
        const KeptMessage kept;
        cistern_pool_close(std::exchange(*copy, {}).pool);
    }
    const std::lock_guard lock{locks::tables};
    Records &all = records();
    (all.released_count++ == 0 ? all.oldest_released : all.newest_released->next_released) = &array;
    all.newest_released = &array;
}

// Destructors cannot come back, hence the second try. If that fails too, the array is as it was.
void release_last(cistern_array &array) {
    cistern_status status = free_copy(array, array.device);
    if (status != CISTERN_OK) status = free_copy(array, array.device);
    if (status != CISTERN_OK) {
        array.references = 1;
        raise(status);
    }
    array.device.data = nullptr;
    destroy(array);
}

cistern_shape read_shape(const cistern_shape &given) {
    const cistern_shape shape = read_request(
        &given, "shape", offsetof(cistern_shape, lower_bounds) + sizeof given.lower_bounds);
    if (shape.element_bytes == 0 || shape.rank < 0 || shape.rank > CISTERN_ARRAY_MAX_RANK) {
        throw Error{CISTERN_INVALID_ARGUMENT,
                    "the shape needs an element_bytes, and a rank from 0 to " +
                        std::to_string(CISTERN_ARRAY_MAX_RANK)};
    }
    if (shape.element < CISTERN_ELEMENT_OTHER || shape.element > CISTERN_ELEMENT_COMPLEX) {
        throw Error{CISTERN_INVALID_ARGUMENT,
                    std::to_string(static_cast<int>(shape.element)) + " is no cistern_element"};
    }
    return shape;
}

size_t bytes_of(const cistern_shape &shape) {
    size_t bytes = shape.element_bytes;
    bool overflows = false;
    bool is_empty = false;
    for (const int64_t extent : std::span{shape.extents, static_cast<size_t>(shape.rank)}) {
        if (extent < 0)
            throw Error{CISTERN_INVALID_ARGUMENT, "an extent is " + std::to_string(extent)};
        overflows |= __builtin_mul_overflow(bytes, extent, &bytes);
        is_empty |= extent == 0;
    }
    if (is_empty) return 0;
    if (!overflows) return bytes;
    throw Error{CISTERN_OUT_OF_MEMORY, "the array's size in bytes overflows 64 bits"};
}

// Even an empty array has an address of its own.
void allocate(cistern_array::Copy &copy, cistern_pool *pool, cistern_array &array, Order order) {
    check(cistern_pool_retain(pool));
    copy.pool = pool;
    const size_t size = std::max<size_t>(array.bytes, 1);
    const auto patiently = [&](void **block) {
        const Patience patience;
        return cistern_alloc(pool, size, array.shape.alignment, block);
    };
    const auto take = [&](void **block) {
        const cistern_status status =
            order ? cistern_alloc_async(pool, size, array.shape.alignment, *order, block)
                  : patiently(block);
        const bool lacks_stream = status == CISTERN_INVALID_ARGUMENT && order == Order{nullptr};
        return lacks_stream ? patiently(block) : status;
    };
    copy.data = ArrayBlocks::add(*pool, array, std::cref(take));
}

using OwnPool = std::unique_ptr<cistern_pool, cistern_status (*)(cistern_pool *)>;

OwnPool pool_for_mirror(const cistern_pool &pool) {
    cistern_pool *made = nullptr;
    try {
        const ProviderReference pinned = create_with_memory(lowest(*pool.provider), "pinned");
        check(cistern_pool_create(pinned.get(), "pool=direct", &made));
    } catch (const Error &) {
        check(cistern_pool_open("os,pool=direct", &made));
    }
    return {made, cistern_pool_close};
}

// The host follows no stream, so what it can reach is not allocated in order.
void back(cistern_array &array, cistern_pool &pool, cistern_pool *host_pool, Order order) {
    const bool is_reachable = pool.provider->info.kind != CISTERN_MEMORY_DEVICE;
    if (is_reachable || !array.is_mirrored) {
        allocate(array.device, &pool, array, is_reachable ? std::nullopt : order);
        array.host = is_reachable ? array.device.data : nullptr;
        return;
    }
    OwnPool own{nullptr, cistern_pool_close};
    if (host_pool == nullptr) host_pool = (own = pool_for_mirror(pool)).get();
    const bool is_shared = (pool.provider->info.flags & CISTERN_PROVIDER_INTEGRATED) != 0 &&
                           host_pool->provider->scope == pool.provider->scope &&
                           host_pool->provider->info.kind != CISTERN_MEMORY_HOST;
    allocate(array.device, is_shared ? host_pool : &pool, array, is_shared ? std::nullopt : order);
    if (!is_shared) allocate(array.mirror, host_pool, array, std::nullopt);
    array.host = is_shared ? array.device.data : array.mirror.data;
}

cistern_status create(const char *function, cistern_pool *pool, bool is_mirrored,
                      cistern_pool *host_pool, const cistern_shape *shape, Order order,
                      cistern_array **made) {
    if (made == nullptr) return fail_null(function, "array");
    *made = nullptr;
    if (shape == nullptr) return fail_null(function, "shape");
    return guarded([&] {
        check(check_usable(pool, function));
        if (host_pool != nullptr) check(check_usable(host_pool, function));
        if (host_pool != nullptr && host_pool->provider->info.kind == CISTERN_MEMORY_DEVICE)
            throw Error{CISTERN_INVALID_ARGUMENT, "the host cannot reach host_pool's memory"};
        const cistern_shape own_shape = read_shape(*shape);
        const size_t bytes = bytes_of(own_shape);
        cistern_array &array = *blank_array();
        array.shape = own_shape;
        array.bytes = bytes;
        array.is_mirrored = is_mirrored;
        array.modified = 0;
        array.stream = order.value_or(nullptr);
        array.has_stream = order.has_value();
        try {
            back(array, *pool, host_pool, order);
            record(array, array.stream);
        } catch (...) {
            destroy(array);
            throw;
        }
        array.references = 1;
        *made = &array;
    });
}

// Returns the count from before.
size_t count(cistern_array *array, bool adds) {
    size_t before = 0;
    do {
        before = checked(array).references;
    } while (before == 0 ||
             !array->references.compare_exchange_weak(before, adds ? before + 1 : before - 1));
    return before;
}

}  // namespace

cistern_array &checked(cistern_array *array) {
    if (array != nullptr && array->references != 0) return *array;
    throw Error{CISTERN_INVALID_ARGUMENT,
                array == nullptr ? "the array is not allocated" : "the array has been released"};
}

}  // namespace cistern::arrays

using namespace cistern::arrays;

cistern_status cistern_array_create(cistern_pool *pool, const cistern_shape *shape,
                                    cistern_array **array) {
    return create(__func__, pool, false, nullptr, shape, std::nullopt, array);
}

cistern_status cistern_array_create_mirrored(cistern_pool *pool, cistern_pool *host_pool,
                                             const cistern_shape *shape, cistern_array **array) {
    return create(__func__, pool, true, host_pool, shape, std::nullopt, array);
}

cistern_status cistern_array_create_async(cistern_pool *pool, const cistern_shape *shape,
                                          void *stream, cistern_array **array) {
    return create(__func__, pool, false, nullptr, shape, stream, array);
}

cistern_status cistern_array_create_mirrored_async(cistern_pool *pool, cistern_pool *host_pool,
                                                   const cistern_shape *shape, void *stream,
                                                   cistern_array **array) {
    return create(__func__, pool, true, host_pool, shape, stream, array);
}

cistern_status cistern_array_retain(cistern_array *array) {
    return guarded_as(__func__, [array] { count(array, true); });
}

cistern_status cistern_array_release(cistern_array *array) {
    return guarded_as(__func__, [array] {
        if (array != nullptr && count(array, false) == 1) release_last(*array);
    });
}

cistern_status cistern_array_describe(cistern_array *array, cistern_array_info *info) {
    if (info == nullptr) return fail_null(__func__, "info");
    CISTERN_TRY(guarded_as(__func__, [array] { checked(array); }));
    return write_struct(
        info,
        {0, &array->shape, array->bytes, array->device.data, array->host, array->device.pool,
         array->is_mirrored ? 1 : 0, array->modified, array->stream},
        __func__);
}

cistern_status cistern_array_detach(cistern_array *array) {
    return guarded_as(__func__, [array] {
        if (checked(array).host == nullptr) {
            throw Error{CISTERN_UNSUPPORTED,
                        "device memory has no host address; use a host, pinned or managed pool"};
        }
        const std::lock_guard lock{locks::tables};
        if (!records().detached.emplace(array->host, array).second)
            throw Error{CISTERN_BUSY, "its address holds a reference already"};
    });
}

cistern_status cistern_array_find(const void *host, size_t size, int32_t takes,
                                  cistern_array **array) {
    if (array == nullptr) return fail_null(__func__, "array");
    *array = nullptr;
    cistern::assembly::start_runtime();
    return guarded([&] {
        const std::lock_guard lock{locks::tables};
        auto &detached = records().detached;
        const auto found = detached.find(host);
        if (found == detached.end() || found->second->bytes != size) {
            throw Error{
                CISTERN_UNKNOWN_POINTER,
                "the pointer is not to the whole of an array that Cistern allocated for it, "
                "or that was deallocated already"};
        }
        *array = found->second;
        takes != 0 ? void(detached.erase(found)) : void(count(*array, true));
    });
}
