#include "src/core/held.hpp"

#include <cistern/plugin/kit.hpp>

#include "src/core/pressure.hpp"
#include "src/core/provider_features.hpp"
#include "src/core/resets.hpp"
#include "src/core/usable_addresses.hpp"

namespace cistern::core {
namespace {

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

cistern_status ask_provider(const cistern_provider &provider, size_t size, cistern_source source,
                            void **ptr) {
    const auto &fallback = provider.fallback;
    const cistern_status status = source == CISTERN_SOURCE_FALLBACK
                                      ? CISTERN_OUT_OF_MEMORY
                                      : provider.ops.alloc(provider.state, size, ptr);
    const bool falls_back = status == CISTERN_OUT_OF_MEMORY && source != CISTERN_SOURCE_OWN &&
                            is_present(fallback) && may_fall_back();
    return falls_back ? fallback.alloc(fallback.state, size, ptr) : status;
}

cistern_status take_segment(cistern_pool &pool, size_t size, cistern_source source, void **ptr) {
    const cistern_provider &provider = *pool.provider;
    const auto take = [&](size_t asked, void **base) {
        return ask_provider(provider, asked, source, base);
    };
    const auto give_back = [&](void *base, size_t taken) {
        return provider.ops.free(provider.state, base, taken);
    };
    cistern_status status = take_usable(size, ptr, std::cref(take), std::cref(give_back));
    if (status == CISTERN_OK) status = check_segment(provider, *ptr, size);
    if (status != CISTERN_OK) return status;
    take_plain_memory(pool);
    status = pool.regions.add({reinterpret_cast<uintptr_t>(*ptr), size, nullptr});
    if (status != CISTERN_OK) provider.ops.free(provider.state, *ptr, size);
    return status;
}

}  // namespace

cistern_status hold(cistern_pool &pool, size_t size, const std::function<cistern_status()> &take) {
    size_t promised = pool.promised_bytes;
    do {
        if (size > pool.limit_bytes - promised) {
            return fail(CISTERN_OUT_OF_MEMORY, "%s more would pass the limit of %s",
                        kit::SizeText{size}.c_str(), kit::SizeText{pool.limit_bytes}.c_str());
        }
    } while (!pool.promised_bytes.compare_exchange_weak(promised, promised + size));

    const ProviderCall call;
    if (const cistern_status status = take(); status != CISTERN_OK) {
        pool.promised_bytes -= size;
        return status;
    }
    const size_t held = pool.held_bytes += size;
    size_t peak = pool.peak_held_bytes;
    while (peak < held && !pool.peak_held_bytes.compare_exchange_weak(peak, held)) {
    }
    return CISTERN_OK;
}

void count_release(cistern_pool &pool, size_t size) {
    pool.held_bytes -= size;
    pool.promised_bytes -= size;
}

cistern_status segment_alloc(cistern_pool *owner, size_t size, cistern_source source, void **ptr) {
    if (const size_t unit = owner->provider->info.alignment_bytes; size == 0 || size % unit != 0) {
        return fail(CISTERN_INVALID_ARGUMENT,
                    "the pool asked for %zu bytes, which is no positive multiple of its provider's "
                    "alignment of %zu",
                    size, unit);
    }
    if (source == CISTERN_SOURCE_FALLBACK &&
        !(is_present(owner->provider->fallback) && may_fall_back()))
        return CISTERN_UNSUPPORTED;
    const auto take = [&] { return take_segment(*owner, size, source, ptr); };
    return owner->gate.pass([&] { return hold(*owner, size, std::cref(take)); });
}

cistern_status segment_free(cistern_pool *owner, void *ptr, size_t size) {
    return owner->gate.pass([&] {
        const cistern_provider &provider = *owner->provider;
        const cistern_status status = owner->regions.remove(ptr, Regions::Then::forget, [&] {
            return provider.ops.free(provider.state, ptr, size);
        });
        if (status == CISTERN_OK) count_release(*owner, size);
        return status;
    });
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
