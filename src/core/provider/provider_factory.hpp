// Making providers, and stacking them. All of it throws Error.
#pragma once

#include "src/core/provider/provider.hpp"

namespace cistern::core {

Keys provider_keys(const std::string &name);

// Passes over settings that are not the provider's.
ProviderReference create_provider(const Spec &spec, const cistern_provider_setup *setup);

// One that only classifies, on a driver that the program has loaded.
ProviderReference create_observer(const std::string &name);

// With the model's setup, and on its upstream unless another is given.
ProviderReference create_like(const cistern_provider &model, Spec spec,
                              const ProviderReference &upstream = nullptr);

// The same provider but for its kind of memory, which in a stack the lowest one decides.
ProviderReference create_with_memory(const cistern_provider &model, const std::string &memory);

// The provider, which has device memory, with the named kind behind it.
ProviderReference create_fallback(cistern_provider &provider, const std::string &memory);

// Itself if it is shareable, or else one like it that is.
ProviderReference as_shareable(cistern_provider &provider);

// Itself, or after a reset of its device one like it.
ProviderReference as_of_now(cistern_provider &provider);

}  // namespace cistern::core
