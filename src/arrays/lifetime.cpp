// Making arrays, and counting their references.
#include <cistern/cistern.h>

#include <span>

#include "src/arrays/array_blocks.hpp"
#include "src/core/base/abi.hpp"
#include "src/core/base/log.hpp"
#include "src/core/block/lookup.hpp"
#include "src/core/pool/call_context.hpp"
#include "src/support/try.hpp"

namespace cistern::arrays {

using namespace core;

namespace {

// What an array is to be. Even an empty one has a block, so that its address is its own.
struct Request {
    const cistern_shape &shape;
    size_t bytes;
    bool is_mirrored;
    void *const *stream;  // null if it has none of its own
    uint64_t absent_from = 0;
};

// A created stream may be gone by now, so it was recorded instead. A driver with no default stream
// refuses the first call.
cistern_status give_back(const Copy &copy, size_t bytes, const void *stream) {
    if (copy.is_imported) [[unlikely]] {
        const bool has_work = !copy.pool->provider->inherited && !was_reset(*copy.pool->provider);
        const cistern_status status =
            stream == nullptr && has_work ? cistern_record_stream(copy.data, nullptr) : CISTERN_OK;
        return status == CISTERN_OK || status == CISTERN_INVALID_ARGUMENT
                   ? cistern_ipc_close(copy.data)
                   : status;
    }
    if (holds_other_range(*copy.pool, copy.data, std::max<size_t>(bytes, 1)))
        return fail(CISTERN_BUSY, "another pool draws on the array; close that pool first");
    const cistern_status status =
        stream == nullptr ? cistern_free_async(copy.data, nullptr) : CISTERN_INVALID_ARGUMENT;
    return status == CISTERN_INVALID_ARGUMENT ? cistern_free(copy.data) : status;
}

// For a block that is not listed.
[[gnu::noinline]] void discard(const Copy copy, size_t bytes, const void *stream) {
    if (copy.data == nullptr) return;
    insist("the memory of a released array stays live",
           [&] { return give_back(copy, bytes, stream); });
    copy.holds->remove();
}

// For one that has left the directory. Destructors cannot come back, hence the second try. If that
// fails too, the array is as it was.
cistern_status free_blocks(cistern_array &array) {
    cistern_status status = give_back(array.device, array.bytes, array.stream);
    if (status != CISTERN_OK) [[unlikely]]
        status = give_back(array.device, array.bytes, array.stream);
    if (status != CISTERN_OK) [[unlikely]] {
        Shard::of(array.device.data).come_back(array);
        return status;
    }
    if (array.mirror.data != nullptr) {
        Shard::of(array.mirror.data).leave_mirror(array);
        discard(array.mirror, array.bytes, array.stream);
    }
    Holds &holds = *array.device.holds;
    array.is_leaving.store(false, std::memory_order_release);
    holds.remove();
    return CISTERN_OK;
}

void release(cistern_array *array) {
    for (size_t before = checked(array).references;; before = checked(array).references) {
        if (before > 1 && array->references.compare_exchange_weak(before, before - 1)) return;
        if (before == 1 && Shard::of(array->device.data).leave(*array, 1))
            return check(free_blocks(*array));
    }
}

void retain(cistern_array *array) {
    size_t before = 0;
    do {
        before = checked(array).references;
    } while (before == 0 || !array->references.compare_exchange_weak(before, before + 1));
}

// The caller's own is read in place if it is of this release's size. Else it is put in spare.
const cistern_shape &read_shape(const cistern_shape &given, std::unique_ptr<cistern_shape> &spare) {
    constexpr size_t least_bytes =
        offsetof(cistern_shape, lower_bounds) + sizeof given.lower_bounds;
    if (given.struct_size != sizeof given) [[unlikely]]
        spare = std::make_unique<cistern_shape>(read_request(&given, "shape", least_bytes));
    const cistern_shape &shape = spare == nullptr ? given : *spare;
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

// get(&block) is the call that gives it.
template <typename Get>
Copy take(cistern_pool &pool, Get get) {
    auto &blocks = pool.extensions.ensure<ArrayBlocks>(pool);
    blocks.holds().add();
    void *block = nullptr;
    if (const cistern_status status = get(&block); status != CISTERN_OK) [[unlikely]] {
        blocks.holds().remove();
        raise(status);
    }
    return {&pool, block, &blocks.holds(), &blocks.filter()};
}

// The host follows no stream, so what it can reach is not allocated in order.
Copy allocate(cistern_pool &pool, const Request &request) {
    return take(pool, [&](void **block) {
        const size_t size = std::max<size_t>(request.bytes, 1);
        const size_t alignment = request.shape.alignment;
        if (!is_present(pool.provider->streams))
            return cistern_alloc(&pool, size, alignment, block);
        if (request.stream != nullptr && pool.provider->info.kind == CISTERN_MEMORY_DEVICE) {
            const cistern_status status =
                cistern_alloc_async(&pool, size, alignment, *request.stream, block);
            const bool lacks_stream =
                status == CISTERN_INVALID_ARGUMENT && *request.stream == nullptr;
            if (!lacks_stream) return status;
        }
        const Patience patience;
        return cistern_alloc(&pool, size, alignment, block);
    });
}

// It takes the block over, whatever happens. There is a mirror if there is a pool for it.
cistern_array &make(const Request &request, const Copy &device, bool is_reachable,
                    cistern_pool *mirror_pool) {
    void *stream = request.stream == nullptr ? nullptr : *request.stream;
    cistern_array *array = nullptr;
    Copy mirror;
    try {
        array = &Shard::of(device.data).enter(device);
        if (mirror_pool != nullptr) [[unlikely]] {
            mirror = allocate(*mirror_pool, request);
            Shard::of(mirror.data).enter_mirror(*array, mirror);
        }
        array->bytes = request.bytes;
        array->host = is_reachable ? device.data : mirror.data;
        array->stream = stream;
        array->has_stream = request.stream != nullptr;
        array->absent_from = request.absent_from;
        array->is_mirrored = request.is_mirrored;
        array->is_detached = false;
        array->modified.store(0, std::memory_order_relaxed);
        array->shape = request.shape;
        if (stream != nullptr) record(*array, stream);
    } catch (...) {
        if (array != nullptr) {
            if (array->mirror.data != nullptr) Shard::of(mirror.data).leave_mirror(*array);
            Shard::of(device.data).leave(*array, 0);
            array->is_leaving = false;
        }
        discard(mirror, request.bytes, stream);
        discard(device, request.bytes, stream);
        throw;
    }
    array->references.store(1, std::memory_order_release);
    return *array;
}

bool serves_device_too(const cistern_pool &host_pool, const cistern_pool &pool) {
    return (pool.provider->info.flags & CISTERN_PROVIDER_INTEGRATED) != 0 &&
           host_pool.provider->scope == pool.provider->scope &&
           host_pool.provider->info.kind != CISTERN_MEMORY_HOST;
}

bool is_reachable(const cistern_pool &pool) {
    return pool.provider->info.kind != CISTERN_MEMORY_DEVICE;
}

cistern_status check_call(const char *function, const cistern_pool *pool,
                          const cistern_shape *shape, cistern_array **made) {
    if (made == nullptr) return fail_null(function, "array");
    *made = nullptr;
    if (shape == nullptr) return fail_null(function, "shape");
    return pool != nullptr && pool->mode == PoolMode::open ? CISTERN_OK
                                                           : check_usable(pool, function);
}

[[gnu::flatten]] cistern_status create(const char *function, cistern_pool *pool, bool is_mirrored,
                                       cistern_pool *host_pool, const cistern_shape *given,
                                       void *const *stream, cistern_array **made) {
    CISTERN_TRY(check_call(function, pool, given, made));
    if (host_pool != nullptr) {
        CISTERN_TRY(check_usable(host_pool, function));
        if (!is_reachable(*host_pool))
            return fail_with(CISTERN_INVALID_ARGUMENT, "the host cannot reach host_pool's memory");
    }
    return guarded([&] {
        std::unique_ptr<cistern_shape> spare;
        const cistern_shape &shape = read_shape(*given, spare);
        Request request{shape, bytes_of(shape), is_mirrored, stream};
        cistern_pool *mirror_pool = nullptr;
        if (is_mirrored && !is_reachable(*pool)) {
            auto &blocks = pool->extensions.ensure<ArrayBlocks>(*pool);
            mirror_pool = host_pool != nullptr ? host_pool : &blocks.mirror_pool();
            if (serves_device_too(*mirror_pool, *pool)) {
                request.absent_from = pool->listing.serial;
                pool = std::exchange(mirror_pool, nullptr);
            }
        }
        *made = &make(request, allocate(*pool, request), is_reachable(*pool), mirror_pool);
    });
}

cistern_array &open(cistern_pool &pool, const cistern_ipc_handle *handle, const Request &request) {
    Copy copy = take(pool, [&](void **block) { return cistern_ipc_open(&pool, handle, block); });
    copy.is_imported = true;
    cistern_block_info block{};
    locate(copy.data, block);
    const auto start = reinterpret_cast<uintptr_t>(copy.data);
    const size_t room = reinterpret_cast<uintptr_t>(block.base) + block.size - start;
    const bool is_aligned = start % std::max<size_t>(request.shape.alignment, 1) == 0;
    if (request.bytes <= room && is_aligned)
        return make(request, copy, block.kind != CISTERN_MEMORY_DEVICE, nullptr);
    discard(copy, request.bytes, nullptr);
    throw Error{CISTERN_INVALID_ARGUMENT,
                is_aligned ? "the shape has " + std::to_string(request.bytes) +
                                 " bytes, and what was exported only " + std::to_string(room)
                           : "what was exported is less aligned than the shape"};
}

}  // namespace

void refuse_dead(const cistern_array *array) {
    throw Error{CISTERN_INVALID_ARGUMENT,
                array == nullptr ? "the array is not allocated" : "the array has been released"};
}

}  // namespace cistern::arrays

using namespace cistern::arrays;

cistern_status cistern_array_create(cistern_pool *pool, const cistern_shape *shape,
                                    cistern_array **array) {
    return create(__func__, pool, false, nullptr, shape, nullptr, array);
}

cistern_status cistern_array_create_mirrored(cistern_pool *pool, cistern_pool *host_pool,
                                             const cistern_shape *shape, cistern_array **array) {
    return create(__func__, pool, true, host_pool, shape, nullptr, array);
}

cistern_status cistern_array_create_async(cistern_pool *pool, const cistern_shape *shape,
                                          void *stream, cistern_array **array) {
    return create(__func__, pool, false, nullptr, shape, &stream, array);
}

cistern_status cistern_array_create_mirrored_async(cistern_pool *pool, cistern_pool *host_pool,
                                                   const cistern_shape *shape, void *stream,
                                                   cistern_array **array) {
    return create(__func__, pool, true, host_pool, shape, &stream, array);
}

cistern_status cistern_array_open(cistern_pool *pool, const cistern_ipc_handle *handle,
                                  const cistern_shape *shape, cistern_array **array) {
    CISTERN_TRY(check_call(__func__, pool, shape, array));
    return guarded([&] {
        std::unique_ptr<cistern_shape> spare;
        const cistern_shape &own = read_shape(*shape, spare);
        *array = &open(*pool, handle, {own, bytes_of(own), false, nullptr});
    });
}

cistern_status cistern_array_retain(cistern_array *array) {
    return guarded_as(__func__, [array] { retain(array); });
}

[[gnu::flatten]] cistern_status cistern_array_release(cistern_array *array) {
    return guarded_as(__func__, [array] {
        if (array != nullptr) release(array);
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
        if (!Shard::of(array->host).detach(*array))
            throw Error{CISTERN_BUSY, "its address holds a reference already"};
    });
}

cistern_status cistern_array_find(const void *host, size_t size, int32_t takes,
                                  cistern_array **array) {
    if (array == nullptr) return fail_null(__func__, "array");
    *array = nullptr;
    // A fork must not find a shard locked, and this may be the first call.
    if (nearest_range(host) == nullptr) cistern::assembly::start_runtime();
    return guarded([&] {
        *array = Shard::of(host).find(host, [&](const ListedCopy &copy) {
            cistern_array &owner = *copy.array;
            if (owner.host != host || owner.bytes != size || !owner.is_detached) return false;
            if (takes == 0) retain(&owner);
            owner.is_detached = takes == 0;
            return true;
        });
        if (*array != nullptr) return;
        throw Error{CISTERN_UNKNOWN_POINTER,
                    "the pointer is not to the whole of an array that Cistern allocated for it, "
                    "or that was deallocated already"};
    });
}
