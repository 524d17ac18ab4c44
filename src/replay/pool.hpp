// The pool that a user's spec names.
#pragma once

#include <cistern/cistern.h>

#include <memory>

#include "src/replay/errors.hpp"

namespace cistern::replay {

template <auto release>
struct Releaser {
    void operator()(auto *handle) const noexcept { release(handle); }
};

using Pool = std::unique_ptr<cistern_pool, Releaser<cistern_pool_close>>;

inline Pool open_pool(const std::string &spec) {
    cistern_pool *pool = nullptr;
    const cistern_status status = cistern_pool_open(spec.c_str(), &pool);
    if (status == CISTERN_INVALID_ARGUMENT) throw BadInput(cistern_last_error());
    check(status);
    return Pool{pool};
}

}  // namespace cistern::replay
