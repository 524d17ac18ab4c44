#pragma once

#include <cistern/plugin/plugin.h>

#include <atomic>
#include <memory>
#include <vector>

#include "src/core/options.hpp"

struct cistern_provider {
    cistern_provider() = default;
    cistern_provider(const cistern_provider &) = delete;
    cistern_provider &operator=(const cistern_provider &) = delete;
    ~cistern_provider();

    cistern_provider_ops ops{};
    void *state = nullptr;
    bool created = false;
    cistern_provider_info info{};
    std::string name;
    std::string canonical_spec;

    // A group that is absent is all zero.
    cistern_virtual_memory_ops virtual_memory{};
    cistern_stream_ops streams{};
    cistern_transfer_ops transfers{};
    cistern_classification_ops classification{};

    // Came through a fork and belongs to the parent, so none of its ops may be called.
    bool inherited = false;

    std::atomic<void *> transfer_stream{nullptr};  // for copies that are done on return
    cistern_provider *upstream = nullptr;

    // Guarded by locks::tables.
    size_t references = 1;
    cistern_provider *next = nullptr;
};

namespace cistern::core {

struct ReleaseProvider {
    void operator()(cistern_provider *provider) const { cistern_provider_release(provider); }
};

using ProviderReference = std::unique_ptr<cistern_provider, ReleaseProvider>;

template <typename Group>
bool is_present(const Group &group) {
    return group.struct_size != 0;
}

// Passes over settings that are not the provider's. Throws Error.
ProviderReference create_provider(const Spec &spec, const cistern_provider_setup *setup);

Keys provider_keys(const std::string &name);
ProviderReference retain(cistern_provider &provider);

// The open providers that can say whether an address is their driver's.
std::vector<ProviderReference> classifying_providers();

// CISTERN_OK unless the provider is inherited.
cistern_status check_usable(const cistern_provider &provider);

void mark_inherited_providers();

}  // namespace cistern::core
