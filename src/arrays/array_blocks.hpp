// The blocks of one pool that arrays own.
#pragma once

#include <unordered_map>

#include "src/arrays/array.hpp"
#include "src/core/pool/pool.hpp"

namespace cistern::arrays {

class ArrayBlocks final : public core::Extension {
    static inline constinit kit::Lock lock_;

public:
    static inline constinit core::ExtensionType type{.lock = &lock_};

    explicit ArrayBlocks(cistern_pool &pool) : filter_{pool.watch_blocks()} {}

    // The block that allocate() gives is the array's, and can be freed only once that has no
    // reference. Throws Error.
    static void *add(cistern_pool &pool, cistern_array &array,
                     const std::function<cistern_status(void **block)> &allocate);

    cistern_status freeing(const void *ptr, const Release &release) override;
    bool needs_free(const void *base) override;
    cistern_status resetting(const Release &release) override;
    cistern_status check_movable() override;
    cistern_status prepare_save() override;

private:
    std::unordered_map<const void *, cistern_array *> owners_;  // guarded by lock_
    core::BlockFilter &filter_;
    // It counts a block from before its allocation until after its free, so either a migration sees
    // the count, or the allocation sees that the pool is taken.
    std::atomic<size_t> count_{0};
};

}  // namespace cistern::arrays
