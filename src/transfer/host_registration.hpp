// The caller's host memory that was pinned through Cistern.
#pragma once

#include <cistern/block.h>

#include "src/core/provider/provider.hpp"

namespace cistern::core {

struct Registered {
    ProviderReference registrar;  // of the first registered byte; null if there is none
    size_t uniform_bytes;         // before the first edge of a registration, or else all
};

Registered find_registered(const void *ptr, size_t size);

bool has_registrations();

// Copies of registered memory are in stream order, though its pool has no streams. This waits for
// the stream if any of the bytes are registered.
cistern_status wait_for_registrar(const void *ptr, size_t size, void *stream);

// These three throw Error. block is the one that the bytes are in, with a null pool if there is
// none.
void pin_host(cistern_provider &provider, void *ptr, size_t size, const cistern_block_info &block,
              bool is_pinned);
void unregister_host(void *ptr);

struct RegisteredRange {
    char *start;
    size_t size;
    ProviderReference registrar;
};

// Those that start in these bytes, and are in blocks of that pool; or if it is null, of none.
std::vector<RegisteredRange> registrations_in(const cistern_pool *pool, const void *base,
                                              size_t size);

// For imported memory that is about to be closed: ends the registrations in it.
void end_registrations(const void *base, size_t size);

}  // namespace cistern::core
