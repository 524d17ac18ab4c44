// Owners for the C API's handles.
#pragma once

#include <cistern/cistern.h>

#include <memory>
#include <string>

#include "src/cli/errors.hpp"

namespace cistern::cli {

template <auto release>
struct Releaser {
    void operator()(auto *handle) const noexcept { release(handle); }
};

using Pool = std::unique_ptr<cistern_pool, Releaser<cistern_pool_close>>;
using Provider = std::unique_ptr<cistern_provider, Releaser<cistern_provider_release>>;
using Block = std::unique_ptr<void, Releaser<cistern_free>>;

inline Pool open_pool(const std::string &spec) {
    cistern_pool *pool = nullptr;
    const cistern_status status = cistern_pool_open(spec.c_str(), &pool);
    if (status == CISTERN_INVALID_ARGUMENT) throw BadInput(cistern_last_error());
    check(status);
    return Pool{pool};
}

inline cistern_provider_info describe(cistern_provider *provider) {
    cistern_provider_info info{};
    info.struct_size = sizeof info;
    check(cistern_provider_describe(provider, &info));
    return info;
}

}  // namespace cistern::cli
