// A pool takes memory from its provider through these, which keep its held bytes and its limit.
#pragma once

#include <cistern/plugin/provider.h>

#include <functional>

namespace cistern::core {

// take() asks the provider for size bytes, unless that would pass the limit.
cistern_status hold(cistern_pool &pool, size_t size, const std::function<cistern_status()> &take);
void count_release(cistern_pool &pool, size_t size);

cistern_status segment_alloc(cistern_pool *owner, size_t size, cistern_source source, void **ptr);
cistern_status segment_free(cistern_pool *owner, void *ptr, size_t size);
size_t held_bytes(const cistern_pool *owner);
size_t room_bytes(const cistern_pool *owner);

}  // namespace cistern::core
