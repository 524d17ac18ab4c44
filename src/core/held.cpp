#include "src/core/held.hpp"

#include <cistern/plugin/kit.hpp>

#include "src/core/pressure.hpp"
#include "src/core/provider_features.hpp"

namespace cistern::core {
namespace {

template <typename Take>
cistern_status hold(cistern_pool &pool, size_t size, Take take) {
    size_t promised = pool.promised_bytes;
    do {
        if (size > pool.limit_bytes - promised) {
            return fail(CISTERN_OUT_OF_MEMORY, "%s more would pass the limit of %s",
                        kit::SizeText{size}.c_str(), kit::SizeText{pool.limit_bytes}.c_str());
        }
    } while (!pool.promised_bytes.compare_exchange_weak(promised, promised + size));

    const ProviderCall call;
    if (const cistern_status status = take(*pool.provider); status != CISTERN_OK) {
        pool.promised_bytes -= size;
        return status;
    }
    const size_t held = pool.held_bytes += size;
    size_t peak = pool.peak_held_bytes;
    while (peak < held && !pool.peak_held_bytes.compare_exchange_weak(peak, held)) {
    }
    return CISTERN_OK;
}

cistern_status count_release(cistern_pool &pool, size_t size, cistern_status status) {
    if (status == CISTERN_OK) {
        pool.held_bytes -= size;
        pool.promised_bytes -= size;
    }
    return status;
}

// Pools place blocks by the declared alignment, so a segment that breaks it would be overrun.
cistern_status check_segment(const cistern_provider &provider, void *segment, size_t size) {
    const size_t alignment = provider.info.alignment_bytes;
    if (segment != nullptr && reinterpret_cast<uintptr_t>(segment) % alignment == 0)
        return CISTERN_OK;
    if (segment == nullptr)
        return fail(CISTERN_DRIVER_ERROR, "the provider's alloc succeeded with a null pointer");
    provider.ops.free(provider.state, segment, size);
    return fail(CISTERN_DRIVER_ERROR,
                "the provider gave %p, which is not aligned to the %zu that it declares", segment,
                alignment);
}

cistern_pool &from(void *owner) {
    return *static_cast<cistern_pool *>(owner);
}

cistern_status reserve(void *owner, size_t size, void **base) {
    const auto &ops = from(owner).provider->virtual_memory;
    return ops.reserve(ops.state, size, base);
}

cistern_status unreserve(void *owner, void *base, size_t size) {
    const auto &ops = from(owner).provider->virtual_memory;
    return ops.unreserve(ops.state, base, size);
}

cistern_status map(void *owner, void *address, cistern_page page, size_t size) {
    const auto &ops = from(owner).provider->virtual_memory;
    cistern_status status = ops.map(ops.state, address, page, size);
    if (status != CISTERN_OK) return status;
    status = from(owner).regions.add({reinterpret_cast<uintptr_t>(address), size, page});
    if (status != CISTERN_OK) ops.unmap(ops.state, address, page, size);
    return status;
}

cistern_status unmap(void *owner, void *address, cistern_page page, size_t size) {
    const auto &ops = from(owner).provider->virtual_memory;
    return from(owner).regions.remove(address,
                                      [&] { return ops.unmap(ops.state, address, page, size); });
}

}  // namespace

constinit const cistern_virtual_memory_ops recorded_virtual_memory{
    .struct_size = sizeof recorded_virtual_memory,
    .reserve = reserve,
    .unreserve = unreserve,
    .create_page = [](void *owner, size_t size,
                      cistern_page *page) { return page_create(&from(owner), size, page); },
    .release_page = [](void *owner, cistern_page page,
                       size_t size) { return page_release(&from(owner), page, size); },
    .map = map,
    .unmap = unmap,
};

cistern_status segment_alloc(cistern_pool *owner, size_t size, cistern_source source, void **ptr) {
    if (const size_t unit = owner->provider->info.alignment_bytes; size == 0 || size % unit != 0) {
        return fail(CISTERN_INVALID_ARGUMENT,
                    "the pool asked for %zu bytes, which is no positive multiple of its provider's "
                    "alignment of %zu",
                    size, unit);
    }
    const auto &fallback = owner->provider->fallback;
    const bool has_fallback = is_present(fallback) && may_fall_back();
    if (source == CISTERN_SOURCE_FALLBACK && !has_fallback) return CISTERN_UNSUPPORTED;
    return hold(*owner, size, [&](const cistern_provider &provider) {
        cistern_status status = source == CISTERN_SOURCE_FALLBACK
                                    ? CISTERN_OUT_OF_MEMORY
                                    : provider.ops.alloc(provider.state, size, ptr);
        const bool falls_back =
            status == CISTERN_OUT_OF_MEMORY && source != CISTERN_SOURCE_OWN && has_fallback;
        if (falls_back) status = fallback.alloc(fallback.state, size, ptr);
        if (status == CISTERN_OK) status = check_segment(provider, *ptr, size);
        if (status != CISTERN_OK) return status;
        status = owner->regions.add({reinterpret_cast<uintptr_t>(*ptr), size, std::nullopt});
        if (status != CISTERN_OK) provider.ops.free(provider.state, *ptr, size);
        return status;
    });
}

cistern_status segment_free(cistern_pool *owner, void *ptr, size_t size) {
    const cistern_provider &provider = *owner->provider;
    const auto release = [&] { return provider.ops.free(provider.state, ptr, size); };
    return count_release(*owner, size, owner->regions.remove(ptr, release));
}

cistern_status page_create(cistern_pool *owner, size_t size, cistern_page *page) {
    return hold(*owner, size, [&](const cistern_provider &provider) {
        return provider.virtual_memory.create_page(provider.virtual_memory.state, size, page);
    });
}

cistern_status page_release(cistern_pool *owner, cistern_page page, size_t size) {
    const cistern_provider &provider = *owner->provider;
    return count_release(
        *owner, size,
        provider.virtual_memory.release_page(provider.virtual_memory.state, page, size));
}

size_t held_bytes(const cistern_pool *owner) {
    return owner->held_bytes;
}

// The host can give more than it calls available, by dropping caches or swapping.
size_t room_bytes(const cistern_pool *owner) {
    const cistern_provider &provider = capacity_source(*owner->provider);
    size_t bytes = 0;
    const bool is_known = provider.info.kind == CISTERN_MEMORY_DEVICE &&
                          (provider.info.flags & CISTERN_PROVIDER_INTEGRATED) == 0 &&
                          provider.ops.available != nullptr &&
                          provider.ops.available(provider.state, &bytes) == CISTERN_OK;
    return is_known ? bytes : SIZE_MAX;
}

}  // namespace cistern::core
