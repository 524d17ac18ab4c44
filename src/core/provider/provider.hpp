#pragma once

#include <cistern/plugin/plugin.h>

#include <array>
#include <atomic>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "src/core/spec/options.hpp"

namespace cistern::core {

// The caller's stream; nothing for a call that is done on return.
using Order = std::optional<void *>;

struct ReleaseProvider {
    void operator()(cistern_provider *provider) const { cistern_provider_release(provider); }
};

using ProviderReference = std::unique_ptr<cistern_provider, ReleaseProvider>;

// A group's ops with their first argument, which for an inherited group is the upstream's state. A
// group that is absent is all zero.
template <typename Ops>
struct Group : Ops {
    void *state;
};

// All that a provider was made from, kept so that one like it can be made.
struct Recipe {
    Spec spec;
    cistern_provider_setup setup{};  // its symbols are the ones below
    std::vector<cistern_symbol> symbols;
    std::list<std::string> symbol_names;
};

}  // namespace cistern::core

struct cistern_provider {
    cistern_provider() = default;
    cistern_provider(const cistern_provider &) = delete;
    cistern_provider &operator=(const cistern_provider &) = delete;
    ~cistern_provider();

    cistern_provider_ops ops{};
    void *state = nullptr;
    bool created = false;
    cistern_provider_info info{};
    const char *plugin_name = "";  // lasts for ever
    std::string name;
    std::string canonical_spec;
    cistern::core::Recipe recipe;

    cistern::core::Group<cistern_virtual_memory_ops> virtual_memory{};
    cistern::core::Group<cistern_stream_ops> streams{};
    cistern::core::Group<cistern_transfer_ops> transfers{};
    cistern::core::Group<cistern_classification_ops> classification{};
    cistern::core::Group<cistern_hint_ops> hints{};
    cistern::core::Group<cistern_registration_ops> registration{};
    cistern::core::Group<cistern_peer_ops> peers{};
    cistern::core::Group<cistern_fallback_ops> fallback{};
    cistern::core::Group<cistern_capture_ops> captures{};
    cistern::core::Group<cistern_sharing_ops> sharing{};
    cistern::core::Group<cistern_page_sharing_ops> page_sharing{};
    cistern::core::Group<cistern_dma_buf_ops> dma_buf{};
    const void *scope = nullptr;  // see cistern_classification_ops
    cistern_sharing_info sharing_info{};
    std::array<unsigned char, 16> device_uuid{};  // only if it is shareable

    bool is_observer = false;
    // Came through a fork and belongs to the parent, so none of its ops may be called.
    bool inherited = false;
    mutable std::atomic<bool> is_known_reset{false};  // of the lowest in a stack: see resets.hpp

    std::atomic<void *> transfer_stream{nullptr};  // for copies that are done on return
    std::vector<cistern::core::ProviderReference> upstreams;
    std::vector<cistern_upstream> upstream_views;

    // Written under locks::tables. The list may also be read inside a QueryScope.
    size_t references = 1;
    std::atomic<cistern_provider *> next{nullptr};
};

namespace cistern::core {

template <typename Ops>
bool is_present(const Ops &group) {
    return group.struct_size != 0;
}

inline bool is_shareable(const cistern_provider &provider) {
    return (provider.info.flags & CISTERN_PROVIDER_SHAREABLE) != 0;
}

// Of memory that the provider has given out or reserved.
inline cistern_memory_kind kind_at(const cistern_provider &provider, const void *ptr) {
    const auto &fallback = provider.fallback;
    return is_present(fallback) ? fallback.kind_at(fallback.state, ptr) : provider.info.kind;
}

// As an export gets it.
inline cistern_ticket blank_ticket(size_t size) {
    return {sizeof(cistern_ticket), size, 0, -1, {}};
}

// It is the core's, and both providers and pools take it.
inline constexpr cistern_option shareable_key{sizeof(cistern_option), "shareable",
                                              CISTERN_OPTION_BOOLEAN, nullptr, nullptr};

// The bottom of its stack, or itself.
inline const cistern_provider &lowest(const cistern_provider &provider) {
    return provider.upstreams.empty() ? provider : lowest(*provider.upstreams.front());
}

// The provider that create_fallback was given, if it made this one; else itself.
template <typename Provider>
Provider &without_fallback(Provider &provider) {
    return provider.upstreams.size() > 1 ? *provider.upstreams.front() : provider;
}

inline bool share_driver(const cistern_provider &one, const cistern_provider &other) {
    return one.scope != nullptr && one.scope == other.scope;
}

// Lists a provider that has been created.
ProviderReference publish(std::unique_ptr<cistern_provider> provider);
ProviderReference retain(cistern_provider &provider);

// Newest first. The caller holds locks::tables, or else is in a QueryScope and uses only providers
// that can classify.
cistern_provider *first_provider();

// See cistern_provider_ops. Throws Error.
void commit(const cistern_provider &provider);

// CISTERN_OK unless the provider is inherited.
cistern_status check_usable(const cistern_provider &provider);

void mark_inherited_providers();

}  // namespace cistern::core
