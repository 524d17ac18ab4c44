// Another process's memory in the address map. Queries and transfers take it, and frees refuse it.
#pragma once

#include <cistern/block.h>

#include "src/core/map/address_map.hpp"
#include "src/core/pool/pool.hpp"

namespace cistern::core {

// The cookie of such a range.
class ImportedRange {
public:
    // Fills in all but the kind, if the address is in an open block. It takes no lock.
    virtual bool describe(uintptr_t address, cistern_block_info &info) const = 0;

protected:
    ~ImportedRange() = default;
};

// It lasts as long as the process. Throws std::bad_alloc.
cistern_pool *owner_of_imports();

// The first imported range around ptr that visit accepts, or null. A driver may give two pools the
// same addresses for the same memory, so there can be several.
template <typename Visit>
ImportedRange *find_import(const MappedRange *range, const void *ptr, Visit visit) {
    for (; range != nullptr && range->owner->mode == PoolMode::imported && range->contains(ptr);
         range = __atomic_load_n(&range->outer, __ATOMIC_ACQUIRE)) {
        auto *imported = static_cast<ImportedRange *>(range->range.cookie);
        if (visit(*imported)) return imported;
    }
    return nullptr;
}

// Fills info if ptr is in an open block.
bool describe_import(const MappedRange &found, const void *ptr, cistern_block_info &info);

}  // namespace cistern::core
