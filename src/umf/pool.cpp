// A UMF pool whose state is a cistern_pool, on a provider that wraps UMF's.
#include <cistern/cistern.h>
#include <cistern/plugin/plugin.h>
#include <cistern/umf.h>

#include <algorithm>
#include <array>
#include <cistern/plugin/kit.hpp>
#include <cstdio>
#include <string_view>

#include "src/support/try.hpp"
#include "src/umf/api.hpp"

namespace cistern::umf {
namespace {

constinit thread_local Provider opening_on = nullptr;  // a spec cannot carry it
constinit thread_local Result last_error = Result::success;
constinit thread_local Result provider_error = Result::success;

// No less than Level Zero needs between blocks, and no more than any provider can give.
constexpr size_t device_alignment_bytes = 512;

struct Supply {
    Provider provider;
    const cistern_services *services;
    cistern_memory_kind kind;
    size_t page_bytes;

    // UMF tells a want of room from other failures only in each provider's own codes.
    cistern_status check(Result result, cistern_status failure) const {
        provider_error = result;
        if (result == Result::success) return CISTERN_OK;
        return services->fail(failure, "UMF's provider failed with result %u",
                              static_cast<unsigned>(result));
    }
};

Supply &supply_of(void *provider) {
    return *static_cast<Supply *>(provider);
}

cistern_status create_supply(const cistern_provider_args *args, void **provider) {
    const cistern_services &services = *args->services;
    if (opening_on == nullptr)
        return services.fail(CISTERN_UNSUPPORTED, "only umfPoolCreate makes such a provider");
    const std::string_view memory = services.option_text(args->options, "memory");
    cistern_memory_kind kind = memory == "device" ? CISTERN_MEMORY_DEVICE : CISTERN_MEMORY_HOST;
    if (memory == "pinned") kind = CISTERN_MEMORY_PINNED;
    size_t page_bytes = 0;
    (void)umfMemoryProviderGetMinPageSize(opening_on, nullptr, &page_bytes);
    *provider = kit::create<Supply>(services, opening_on, &services, kind,
                                    std::max(page_bytes, device_alignment_bytes));
    return *provider != nullptr
               ? CISTERN_OK
               : services.fail(CISTERN_OUT_OF_MEMORY, "the host has no memory left");
}

constexpr cistern_option memory_key{sizeof memory_key, "memory", CISTERN_OPTION_CHOICE,
                                    "device|pinned|host", "device"};

constexpr cistern_provider_ops supply_ops{
    .struct_size = sizeof supply_ops,
    .options = &memory_key,
    .option_count = 1,
    .create = create_supply,
    .destroy =
        [](void *provider) { kit::destroy(*supply_of(provider).services, &supply_of(provider)); },
    .describe =
        [](void *provider, cistern_provider_info *info) {
            info->kind = supply_of(provider).kind;
            info->alignment_bytes = device_alignment_bytes;
            info->granularity_bytes = supply_of(provider).page_bytes;
            if (info->kind == CISTERN_MEMORY_DEVICE)
                info->block_alignment_bytes = device_alignment_bytes;
            return CISTERN_OK;
        },
    .alloc =
        [](void *provider, size_t size, void **ptr) {
            const Supply &supply = supply_of(provider);
            return supply.check(
                umfMemoryProviderAlloc(supply.provider, size, device_alignment_bytes, ptr),
                CISTERN_OUT_OF_MEMORY);
        },
    .free =
        [](void *provider, void *ptr, size_t size) {
            const Supply &supply = supply_of(provider);
            return supply.check(umfMemoryProviderFree(supply.provider, ptr, size),
                                CISTERN_DRIVER_ERROR);
        },
};

constexpr cistern_plugin plugin{sizeof plugin, CISTERN_PLUGIN_ABI_VERSION, "umf", &supply_ops,
                                nullptr};

Result result_of(cistern_status status) {
    switch (status) {
        case CISTERN_OK:
            return Result::success;
        case CISTERN_OUT_OF_MEMORY:
            return Result::out_of_host_memory;
        case CISTERN_UNSUPPORTED:
            return Result::not_supported;
        case CISTERN_DRIVER_ERROR:
            return Result::provider_specific;
        default:
            return Result::invalid_argument;
    }
}

cistern_pool *as_pool(void *pool) {
    return static_cast<cistern_pool *>(pool);
}

Result initialize(Provider provider, const void *params, void **pool) {
    const char *options = params == nullptr ? "" : static_cast<const char *>(params);
    // One byte over the longest spec, so that a longer list is refused, and not cut.
    std::array<char, 8194> spec{};
    const int used =
        std::snprintf(spec.data(), spec.size(), "umf%s%s", *options == '\0' ? "" : ",", options);
    // The debug mode would need to write to the memory, so CISTERN_DEBUG must not reach it.
    bool may_debug = false;
    const auto look = [](const cistern_setting *setting, void *found) {
        const std::string_view key = setting->key;
        *static_cast<bool *>(found) |=
            key == "debug" || (key == "memory" && std::string_view{setting->word} != "device");
    };
    cistern_status status = cistern_spec_visit(spec.data(), look, &may_debug);
    if (status == CISTERN_OK && !may_debug)
        (void)std::snprintf(spec.data() + used, spec.size() - static_cast<size_t>(used),
                            ",debug=off");
    if (status == CISTERN_OK) status = cistern_plugin_register(&plugin);
    cistern_pool *opened = nullptr;
    opening_on = provider;
    if (status == CISTERN_OK) status = cistern_pool_open(spec.data(), &opened);
    opening_on = nullptr;
    *pool = opened;
    return result_of(status);
}

Result finalize(void *pool) {
    const cistern_status status = cistern_pool_reset(as_pool(pool));
    return result_of(status == CISTERN_OK ? cistern_pool_close(as_pool(pool)) : status);
}

// A runtime finds its own code for a failure through the provider, if that has failed.
template <typename Take>
void *taken_by(Take take, void *ptr = nullptr) {
    provider_error = Result::success;
    const cistern_status status = take(&ptr);
    last_error = status != CISTERN_OK && provider_error != Result::success ? provider_error
                                                                           : result_of(status);
    return status == CISTERN_OK ? ptr : nullptr;
}

void *allocate(void *pool, size_t size, size_t alignment) {
    void *block =
        taken_by([&](void **ptr) { return cistern_alloc(as_pool(pool), size, alignment, ptr); });
    if ((alignment & (alignment - 1)) != 0) last_error = Result::invalid_alignment;
    return block;
}

cistern_status check_touchable(void *pool) {
    cistern_provider_info info{sizeof info};
    (void)cistern_provider_describe(cistern_pool_provider(as_pool(pool)), &info);
    return info.kind == CISTERN_MEMORY_DEVICE ? CISTERN_UNSUPPORTED : CISTERN_OK;
}

void *allocate_zeroed(void *pool, size_t count, size_t size) {
    return taken_by([&](void **ptr) {
        size_t bytes = 0;
        if (__builtin_mul_overflow(count, size, &bytes)) bytes = SIZE_MAX;
        CISTERN_TRY(check_touchable(pool));
        return cistern_alloc_zeroed(as_pool(pool), bytes, 0, ptr);
    });
}

void *resize(void *pool, void *old, size_t size) {
    return taken_by(
        [&](void **ptr) {
            CISTERN_TRY(check_touchable(pool));
            return cistern_realloc(as_pool(pool), size, 0, ptr);
        },
        old);
}

Result usable_size(void * /*pool*/, const void *ptr, size_t *size) {
    cistern_block_info block{sizeof block};
    const cistern_status status = ptr == nullptr ? CISTERN_OK : cistern_query(ptr, &block);
    if (size != nullptr) *size = block.size;
    return result_of(status);
}

constexpr PoolOps pool_ops{
    .version = pool_ops_version,
    .initialize = initialize,
    .finalize = finalize,
    .malloc = [](void *pool, size_t size) { return allocate(pool, size, 0); },
    .calloc = allocate_zeroed,
    .realloc = resize,
    .aligned_malloc = allocate,
    .usable_size = usable_size,
    .free = [](void * /*pool*/, void *ptr) { return result_of(cistern_free(ptr)); },
    .last_error = [](void * /*pool*/) { return last_error; },
    .name =
        [](void * /*pool*/, const char **name) {
            *name = "cistern";
            return Result::success;
        },
    .trim =
        [](void *pool, size_t keep_bytes) {
            return result_of(cistern_pool_trim(as_pool(pool), keep_bytes));
        },
};

}  // namespace
}  // namespace cistern::umf

const umf_memory_pool_ops_t *cistern_umf_pool_ops() {
    return reinterpret_cast<const umf_memory_pool_ops_t *>(&cistern::umf::pool_ops);
}
