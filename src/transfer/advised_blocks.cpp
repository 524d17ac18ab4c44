#include "src/transfer/advised_blocks.hpp"

#include "src/core/base/locks.hpp"
#include "src/core/base/log.hpp"

namespace cistern::core {

void AdvisedBlocks::add(const cistern_block_info &block, cistern_advice advice, int32_t device) {
    // Each advice is followed by its opposite.
    const Key key{reinterpret_cast<uintptr_t>(block.base), static_cast<cistern_advice>(advice + 1),
                  device};
    const std::lock_guard lock{locks::tables};
    if (sizes_.insert_or_assign(key, block.size).second) filter_.add(std::get<0>(key));
}

cistern_status AdvisedBlocks::freeing(const void *ptr, const Release &release) {
    undo_between(reinterpret_cast<uintptr_t>(ptr), reinterpret_cast<uintptr_t>(ptr));
    return release();
}

cistern_status AdvisedBlocks::resetting(const Release &release) {
    undo_between(0, UINTPTR_MAX);
    return release();
}

void AdvisedBlocks::undo_between(uintptr_t first, uintptr_t last) {
    const cistern_provider &provider = *provider_;
    for (;;) {
        std::unique_lock lock{locks::tables};
        const auto found = sizes_.lower_bound({first, CISTERN_ADVICE_READ_MOSTLY, INT32_MIN});
        if (found == sizes_.end() || std::get<0>(found->first) > last) return;
        const auto entry = sizes_.extract(found);

        lock.unlock();

        const auto [address, advice, device] = entry.key();
        filter_.remove(address);
        if (provider.hints.advise(provider.hints.state, reinterpret_cast<void *>(address),
                                  entry.mapped(), advice, device) != CISTERN_OK) {
            log(CISTERN_LOG_INFO, "%s: advice outlives its block: %s", provider.name.c_str(),
                cistern_last_error());
        }
    }
}

}  // namespace cistern::core
