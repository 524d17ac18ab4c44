#include "src/core/registered_blocks.hpp"

#include <span>
#include "src/core/block.hpp"
#include "src/core/locks.hpp"
#include "src/core/log.hpp"
#include "src/core/registration.hpp"

namespace cistern::core {

void RegisteredBlocks::watch(cistern_pool &pool) {
    const std::lock_guard lock{locks::names};
    pool.companions.filter();
    announce_frees(pool);
    if (pool.companions.get(Role::registrations) == nullptr)
        pool.companions.set(Role::registrations, new RegisteredBlocks{pool});
}

cistern_status RegisteredBlocks::free(const void *ptr, const Release &release) {
    cistern_block_info block{};
    const bool is_block = locate(ptr, block) == Place::live && block.base == ptr;
    return is_block ? end_around(ptr, block.size, release) : release();
}

cistern_status RegisteredBlocks::free_all(const Release &release) {
    return end_around(nullptr, SIZE_MAX, release);
}

// The driver must let go before the pages do. What stays live after a failure is registered again.
cistern_status RegisteredBlocks::end_around(const void *base, size_t size,
                                            const Release &release) const {
    std::vector<RegisteredRange> ranges;
    size_t ended = 0;
    cistern_status status = guarded([&] {
        for (ranges = registrations_in(&pool_, base, size); ended < ranges.size(); ++ended) {
            // Streams may have been recorded on the block. Unpinning waits where that is the fence.
            const cistern_provider &registrar = *ranges[ended].registrar;
            if ((registrar.info.flags & CISTERN_PROVIDER_GENTLE_FENCE) == 0 &&
                !registrar.inherited && !was_reset(registrar))
                wait_for_context(registrar);
            unregister_host(ranges[ended].start);
        }
    });
    if (status == CISTERN_OK) status = release();
    if (status == CISTERN_OK) return status;
    for (const RegisteredRange &range : std::span{ranges}.first(ended)) {
        if (cistern_block_info block{}; locate(range.start, block) != Place::live) continue;
        insist("a block is no longer registered", [&] {
            return guarded([&] { register_host(*range.registrar, range.start, range.size); });
        });
    }
    return status;
}

// Other kinds of memory need none.
cistern_status RegisteredBlocks::pass_on(const cistern_block_info &old, void *fresh) {
    return guarded([&] {
        const cistern_block_info block = own_block_around(fresh, "cistern_realloc");
        for (const RegisteredRange &range :
             registrations_in(&pool_, old.base, std::min(old.size, block.size))) {
            const auto offset = static_cast<size_t>(range.start - static_cast<char *>(old.base));
            if (block.kind == CISTERN_MEMORY_HOST && !range.registrar->inherited &&
                !was_reset(*range.registrar))
                register_host(*range.registrar, static_cast<char *>(fresh) + offset,
                              std::min(range.size, block.size - offset));
        }
    });
}

}  // namespace cistern::core
