#pragma once

#include <cistern/provider.h>

namespace cistern::run {

inline cistern_provider_info info_of(cistern_provider *provider) {
    cistern_provider_info info{sizeof info};
    (void)cistern_provider_describe(provider, &info);
    return info;
}

}  // namespace cistern::run
