#include "src/core/resets.hpp"

namespace cistern::core {

bool was_reset(const cistern_provider &provider) {
    if (lowest(provider).ops.check_reset == nullptr) return false;
    const KeptMessage kept;
    return check_reset(provider) == CISTERN_UNAVAILABLE;
}

bool notice_reset(cistern_pool &pool) {
    if (!was_reset(*pool.provider)) return false;
    check_every_alloc(pool);
    return true;
}

void notice_all_resets() {
    const QueryScope scope;
    for (const cistern_provider *next = first_provider(); next != nullptr; next = next->next)
        was_reset(*next);
}

ProviderReference as_of_now(cistern_provider &provider) {
    if (!was_reset(provider)) return retain(provider);
    Spec spec = provider.recipe.spec;
    cistern_provider_setup setup = provider.recipe.setup;
    const ProviderReference upstream =
        provider.upstreams.empty() ? nullptr
                                   : as_of_now(without_fallback(*provider.upstreams.front()));
    setup.upstream = upstream.get();
    spec.settings.erase("upstream");
    return create_provider(spec, &setup);
}

}  // namespace cistern::core
