#include "src/core/open/device_binding.hpp"

#include "src/core/base/assembly.hpp"
#include "src/core/provider/provider_factory.hpp"

namespace cistern::core {
namespace {

// In a stack, the lowest provider decides the device.
ProviderReference create_on(int32_t device, const cistern_provider &model) {
    Spec spec = model.recipe.spec;
    if (!model.upstreams.empty())
        return create_like(model, spec, create_on(device, *model.upstreams.front()));
    if (model.recipe.setup.context != nullptr || model.recipe.setup.device != nullptr)
        throw Error{CISTERN_UNSUPPORTED,
                    "the pool is in a context of the caller's; migrate it instead"};
    spec.device = device;
    spec.sub_device = -1;
    return create_like(model, spec);
}

cistern_provider &provider_on(int32_t device, cistern_pool &pool) {
    for (const ProviderReference &former : pool.provider.all()) {
        if (former->info.device == device) return *former;
    }
    const cistern_provider &old = *pool.provider;
    ProviderReference made = create_on(device, old);
    constexpr uint32_t page_flags = CISTERN_PROVIDER_ALIASES_PAGES | CISTERN_PROVIDER_SHAREABLE;
    const bool is_alike = is_present(made->virtual_memory) && made->info.kind == old.info.kind &&
                          old.info.granularity_bytes % made->info.granularity_bytes == 0 &&
                          ((made->info.flags ^ old.info.flags) & page_flags) == 0;
    if (!is_alike || !share_driver(*made, old))
        throw Error{CISTERN_UNSUPPORTED, made->name + " cannot have pages at " + old.name +
                                             "'s addresses; migrate the pool instead"};
    return pool.provider.keep(std::move(made));
}

}  // namespace

void bind(cistern_pool &pool, cistern_provider &provider) {
    pool.provider.use(provider);

    pool.device = provider.info.device;
}

cistern_pool_args arguments_for(cistern_pool &pool, const cistern_provider &provider,
                                const cistern_options *options) {
    return {sizeof(cistern_pool_args),
            &assembly::services(),
            options,
            &pool,
            pool.accounting.limit_bytes(),
            &pool.provider.info(),
            pool.settings.is_paged ? &Mappings::virtual_memory : nullptr,
            &pool.mappings,
            is_present(provider.streams) ? &provider.streams : nullptr,
            provider.streams.state,
            is_present(provider.captures) ? &provider.captures : nullptr,
            provider.captures.state,
            is_present(provider.fallback) ? 1 : 0};
}

void rebind(cistern_pool &pool, uint64_t device) {
    const cistern_provider &old = *pool.provider;
    if (old.info.device < 0 || device >= static_cast<uint64_t>(old.info.device_count)) {
        throw Error{CISTERN_INVALID_ARGUMENT,
                    "there is no device " + std::to_string(device) + ": " + old.plugin_name +
                        " has " + std::to_string(old.info.device < 0 ? 0 : old.info.device_count) +
                        ", counted from 0"};
    }
    if (static_cast<int32_t>(device) == old.info.device) return;
    if (!is_present(pool.rebinding))
        throw Error{CISTERN_UNSUPPORTED,
                    std::string{"this kind of pool cannot change devices; use pool="} +
                        assembly::default_pool.name};
    if (is_present(old.fallback))
        throw Error{CISTERN_UNSUPPORTED,
                    "a pool with a fallback cannot change devices; migrate it instead"};
    check(pool.extensions.ask(&Extension::prepare_device_change));
    cistern_provider &provider = provider_on(static_cast<int32_t>(device), pool);
    const cistern_pool_args args = arguments_for(pool, provider, nullptr);
    check(pool.rebinding.rebind(pool.state, &args));
    // A query or a count on another thread may be reading it.
    if (is_present(pool.quiesce)) pool.quiesce.pause(pool.state);
    bind(pool, provider);
    if (is_present(pool.quiesce)) pool.quiesce.resume(pool.state);
}

}  // namespace cistern::core
