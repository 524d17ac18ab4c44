// A pool takes memory from its provider through these, which keep its held bytes and its limit.
#pragma once

#include <cistern/plugin/provider.h>

namespace cistern::core {

cistern_status segment_alloc(cistern_pool *owner, size_t size, cistern_source source, void **ptr);
cistern_status segment_free(cistern_pool *owner, void *ptr, size_t size);
cistern_status page_create(cistern_pool *owner, size_t size, cistern_page *page);
cistern_status page_release(cistern_pool *owner, cistern_page page, size_t size);
size_t held_bytes(const cistern_pool *owner);
size_t room_bytes(const cistern_pool *owner);

// The provider's group as a pool gets it, which keeps the pool's regions. It takes the pool first.
extern const cistern_virtual_memory_ops recorded_virtual_memory;

}  // namespace cistern::core
