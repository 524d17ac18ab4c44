#include "src/core/provider/provider.hpp"

#include "src/core/base/locks.hpp"
#include "src/core/base/log.hpp"
#include "src/core/base/threads.hpp"

namespace cistern::core {
namespace {

constinit std::atomic<cistern_provider *> providers{nullptr};

// An observer holds nothing, and the child may yet start the driver that it watches.
bool stays_with_parent(const cistern_provider &provider) {
    if (provider.is_observer) return false;
    return provider.info.kind != CISTERN_MEMORY_HOST ||
           (provider.info.flags & CISTERN_PROVIDER_SHARED_MAPPING) != 0 ||
           (!provider.upstreams.empty() && stays_with_parent(*provider.upstreams.front()));
}

}  // namespace

ProviderReference publish(std::unique_ptr<cistern_provider> provider) {
    const std::lock_guard lock{locks::tables};
    provider->next = providers.load();
    providers = provider.get();
    return ProviderReference{provider.release()};
}

ProviderReference retain(cistern_provider &provider) {
    const std::lock_guard lock{locks::tables};
    ++provider.references;
    return ProviderReference{&provider};
}

cistern_provider *first_provider() {
    return providers;
}

void commit(const cistern_provider &provider) {
    for (const ProviderReference &upstream : provider.upstreams) commit(*upstream);
    if (provider.ops.commit != nullptr) check(provider.ops.commit(provider.state));
}

cistern_status check_usable(const cistern_provider &provider) {
    if (!provider.inherited) return CISTERN_OK;
    return fail(CISTERN_UNSUPPORTED,
                "%s: this process is a forked child, and the memory belongs to its parent; fork "
                "before opening the pool, or start the child with exec",
                provider.name.c_str());
}

void mark_inherited_providers() {
    for (cistern_provider *provider = providers; provider != nullptr; provider = provider->next)
        provider->inherited = stays_with_parent(*provider);
}

}  // namespace cistern::core

using namespace cistern::core;

cistern_provider::~cistern_provider() {
    if (!created || inherited) return;
    if (transfer_stream != nullptr)
        insist(name.c_str(),
               [this] { return streams.destroy_stream(streams.state, transfer_stream); });
    ops.destroy(state);
}

void cistern_provider_release(cistern_provider *provider) {
    if (provider == nullptr) return;
    {
        const std::lock_guard lock{locks::tables};
        if (--provider->references != 0) return;
        std::atomic<cistern_provider *> *link = &providers;
        while (*link != provider) link = &link->load()->next;
        *link = provider->next.load();
    }
    wait_for_queries();
    delete provider;
}
