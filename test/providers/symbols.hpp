// Tables to inject.
#pragma once

#include <cistern/provider.h>
#include <dlfcn.h>

#include <string_view>
#include <vector>

#include "providers/gpu/cuda/api.hpp"

namespace cistern::test {

// Every function that the provider knows, from this library, but for one.
inline std::vector<cistern_symbol> symbols_of(void *library, std::string_view left_out = {}) {
    std::vector<cistern_symbol> symbols;
#define CISTERN_NAME(need, name, parameters) #name,
    for (const char *name : {CISTERN_CUDA_FUNCTIONS(CISTERN_NAME)}) {
        if (name == left_out) continue;
        symbols.push_back({name, reinterpret_cast<void (*)()>(dlsym(library, name))});
    }
#undef CISTERN_NAME
    return symbols;
}

inline cistern_provider_setup setup_with(const std::vector<cistern_symbol> &symbols,
                                         void *context = nullptr) {
    return {sizeof(cistern_provider_setup),
            context,
            nullptr,
            symbols.empty() ? nullptr : symbols.data(),
            symbols.size(),
            nullptr};
}

}  // namespace cistern::test
