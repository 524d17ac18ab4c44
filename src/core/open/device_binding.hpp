// What a pool is given of its provider, and a change to one on another device.
#pragma once

#include "src/core/pool/pool.hpp"

namespace cistern::core {

// The provider must be one that the pool keeps.
void bind(cistern_pool &pool, cistern_provider &provider);

cistern_pool_args arguments_for(cistern_pool &pool, const cistern_provider &provider,
                                const cistern_options *options);

// The caller has exclusive access, and the pool's pages are dropped. It throws Error.
void rebind(cistern_pool &pool, uint64_t device);

}  // namespace cistern::core
