// Owners for the C API's handles.
#pragma once

#include <cistern/cistern.h>

#include "src/cli/errors.hpp"
#include "src/replay/pool.hpp"

namespace cistern::cli {

using replay::open_pool, replay::Pool, replay::Releaser;

using Provider = std::unique_ptr<cistern_provider, Releaser<cistern_provider_release>>;
using Block = std::unique_ptr<void, Releaser<cistern_free>>;

inline cistern_provider_info describe(cistern_provider *provider) {
    cistern_provider_info info{};
    info.struct_size = sizeof info;
    check(cistern_provider_describe(provider, &info));
    return info;
}

}  // namespace cistern::cli
