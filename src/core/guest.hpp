// Another process's memory in the address map. Queries and transfers take it, and frees refuse it.
#pragma once

#include <cistern/block.h>

#include "src/core/address_map.hpp"
#include "src/core/pool.hpp"

namespace cistern::core {

// The cookie of such a range.
class Guest {
public:
    // Fills in all but the kind, if the address is in an open block. It takes no lock.
    virtual bool describe(uintptr_t address, cistern_block_info &info) const = 0;

protected:
    ~Guest() = default;
};

// A pool's companion in Role::imports.
class Importer : public Companion {
public:
    // As cistern_record_stream for an open block, and cistern_stream_release.
    virtual cistern_status record_stream(const void *block, void *stream) = 0;
    virtual cistern_status release_stream(void *stream) = 0;

    // Null if the pool has imported nothing.
    static Importer *of(const cistern_pool &pool) {
        return static_cast<Importer *>(pool.companions.get(Role::imports));
    }
};

// It lasts as long as the process. Throws std::bad_alloc.
cistern_pool *owner_of_guests();

// The first guest around ptr that visit accepts, or null. A driver may give two pools the same
// addresses for the same memory, so there can be several.
template <typename Visit>
Guest *find_guest(const MappedRange *range, const void *ptr, Visit visit) {
    for (; range != nullptr && range->owner->mode == PoolMode::guests && range->contains(ptr);
         range = __atomic_load_n(&range->outer, __ATOMIC_ACQUIRE)) {
        auto *guest = static_cast<Guest *>(range->range.cookie);
        if (visit(*guest)) return guest;
    }
    return nullptr;
}

}  // namespace cistern::core
