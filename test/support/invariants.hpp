// For a program that links the heap's objects.
#pragma once

#include "pools/heap/heap.hpp"
#include "src/core/pool/pool.hpp"

namespace cistern::test {

// Null if there is none, and for a pool that is no heap or has a layer.
inline const char *broken_invariant_of(const cistern_pool *pool) {
    return pool->has_inline_caches ? static_cast<heap::Heap *>(pool->state)->check_invariants()
                                   : nullptr;
}

}  // namespace cistern::test
