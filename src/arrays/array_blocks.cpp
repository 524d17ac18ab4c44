#include "src/arrays/array_blocks.hpp"

#include <cistern/block.h>

namespace cistern::arrays {

using namespace core;

void *ArrayBlocks::add(cistern_pool &pool, cistern_array &array,
                       const std::function<cistern_status(void **)> &allocate) {
    ArrayBlocks &self = pool.extensions.ensure<ArrayBlocks>(pool);
    void *block = nullptr;
    ++self.count_;
    try {
        check(allocate(&block));
        const std::lock_guard lock{lock_};
        self.owners_.emplace(block, &array);
    } catch (...) {
        cistern_free(block);
        --self.count_;
        throw;
    }
    self.filter_.add(reinterpret_cast<uintptr_t>(block));
    return block;
}

bool ArrayBlocks::needs_free(const void *base) {
    const std::lock_guard lock{lock_};
    return owners_.contains(base);
}

cistern_status ArrayBlocks::freeing(const void *ptr, const Release &release) {
    std::unique_lock lock{lock_};
    const auto found = owners_.find(ptr);
    if (found != owners_.end() && found->second->references != 0)
        return fail(CISTERN_BUSY, "the block at %p is an array's; release the array instead", ptr);
    // The address may be another array's before release() returns.
    auto leaving = owners_.extract(ptr);
    lock.unlock();
    const cistern_status status = release();
    if (leaving.empty()) return status;
    if (status == CISTERN_OK) {
        filter_.remove(reinterpret_cast<uintptr_t>(ptr));
        --count_;
    } else {
        lock.lock();
        owners_.insert(std::move(leaving));
    }
    return status;
}

cistern_status ArrayBlocks::resetting(const Release &release) {
    const cistern_status status = check_movable();
    return status == CISTERN_OK ? release() : status;
}

cistern_status ArrayBlocks::check_movable() {
    const size_t count = count_;
    if (count == 0) return CISTERN_OK;
    return fail(CISTERN_BUSY, "arrays own %zu of the pool's blocks; release them first", count);
}

// The side of a mirrored array that is saved may be the older one.
cistern_status ArrayBlocks::prepare_save() {
    return guarded([this] {
        std::unique_lock lock{lock_};
        const auto owners = owners_;
        lock.unlock();
        // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): any order will do
        for (const auto &[block, array] : owners) {
            if (array->references != 0 && array->mirror.data != nullptr)
                copy_if_stale(*array,
                              block == array->host ? CISTERN_SIDE_HOST : CISTERN_SIDE_DEVICE);
        }
    });
}

}  // namespace cistern::arrays
