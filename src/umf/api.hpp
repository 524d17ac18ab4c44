// The part of UMF's ABI that the pool uses, so that it builds without UMF. Its test runs on the
// real one.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cistern::umf {

enum class Result : unsigned {
    success = 0,
    out_of_host_memory = 1,
    provider_specific = 2,
    invalid_argument = 3,
    invalid_alignment = 4,
    not_supported = 5,
};

using Provider = struct OpaqueProvider *;

struct PoolOps {
    uint32_t version;
    Result (*initialize)(Provider, const void *params, void **pool);
    Result (*finalize)(void *pool);
    void *(*malloc)(void *pool, size_t size);
    void *(*calloc)(void *pool, size_t count, size_t size);
    void *(*realloc)(void *pool, void *ptr, size_t size);
    void *(*aligned_malloc)(void *pool, size_t size, size_t alignment);
    Result (*usable_size)(void *pool, const void *ptr, size_t *size);
    Result (*free)(void *pool, void *ptr);
    Result (*last_error)(void *pool);
    Result (*name)(void *pool, const char **name);
    void (*control)();
    Result (*trim)(void *pool, size_t keep_bytes);
};

inline constexpr uint32_t pool_ops_version = 1U << 16 | 1U;

extern "C" {
Result umfMemoryProviderAlloc(Provider provider, size_t size, size_t alignment, void **ptr);
Result umfMemoryProviderFree(Provider provider, void *ptr, size_t size);
Result umfMemoryProviderGetMinPageSize(Provider provider, const void *ptr, size_t *size);
}

}  // namespace cistern::umf
