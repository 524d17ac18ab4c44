// A pool takes memory from its provider through these, which keep its held bytes and its limit.
#pragma once

#include <cistern/plugin/provider.h>

#include <functional>
#include "src/core/log.hpp"

namespace cistern::core {

// A range that ends at 2^64 has no address for its end, and every loop over it would go wrong. So
// one that take() has put in *base is kept only until take() has given another.
template <typename Take, typename GiveBack>
cistern_status take_below_top(size_t size, void **base, Take take, GiveBack give_back) {
    cistern_status status = take();
    if (status != CISTERN_OK || size <= UINTPTR_MAX - reinterpret_cast<uintptr_t>(*base))
        return status;
    void *top = *base;
    status = take();
    const KeptMessage kept;
    insist("the last addresses stay taken", [&] { return give_back(top); });
    return status;
}

// take() asks the provider for size bytes, unless that would pass the limit.
cistern_status hold(cistern_pool &pool, size_t size, const std::function<cistern_status()> &take);
void count_release(cistern_pool &pool, size_t size);

cistern_status segment_alloc(cistern_pool *owner, size_t size, cistern_source source, void **ptr);
cistern_status segment_free(cistern_pool *owner, void *ptr, size_t size);
size_t held_bytes(const cistern_pool *owner);
size_t room_bytes(const cistern_pool *owner);

}  // namespace cistern::core
