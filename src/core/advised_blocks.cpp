#include "src/core/advised_blocks.hpp"

#include "src/core/locks.hpp"
#include "src/core/log.hpp"

namespace cistern::core {

void AdvisedBlocks::add(const cistern_block_info &block, cistern_advice advice, int32_t device) {
    // Each advice is followed by its opposite.
    const Key key{reinterpret_cast<uintptr_t>(block.base), static_cast<cistern_advice>(advice + 1),
                  device};
    const std::lock_guard lock{locks::tables};
    sizes_[key] = block.size;
    count_ = sizes_.size();
}

void AdvisedBlocks::undo(const cistern_provider &provider, const void *block) {
    const auto address = reinterpret_cast<uintptr_t>(block);
    undo_between(provider, address, address);
}

void AdvisedBlocks::undo_all(const cistern_provider &provider) {
    undo_between(provider, 0, UINTPTR_MAX);
}

void AdvisedBlocks::undo_between(const cistern_provider &provider, uintptr_t first,
                                 uintptr_t last) {
    while (count_ != 0) {
        std::unique_lock lock{locks::tables};
        const auto found = sizes_.lower_bound({first, CISTERN_ADVICE_READ_MOSTLY, INT32_MIN});
        if (found == sizes_.end() || std::get<0>(found->first) > last) return;
        const auto entry = sizes_.extract(found);
        count_ = sizes_.size();
        lock.unlock();

        const auto [address, advice, device] = entry.key();
        if (provider.hints.advise(provider.hints.state, reinterpret_cast<void *>(address),
                                  entry.mapped(), advice, device) != CISTERN_OK) {
            log(CISTERN_LOG_INFO, "%s: advice outlives its block: %s", provider.name.c_str(),
                cistern_last_error());
        }
    }
}

}  // namespace cistern::core
