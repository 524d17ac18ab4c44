#include "src/transfer/registered_blocks.hpp"

#include <cistern/foreign.h>

#include <span>

#include "src/core/base/log.hpp"
#include "src/core/block/lookup.hpp"
#include "src/core/provider/streams.hpp"
#include "src/transfer/operand.hpp"

namespace cistern::core {

void register_host(cistern_provider &provider, void *ptr, size_t size) {
    constexpr const char *function = "cistern_host_register";
    if (size == 0) check(fail(CISTERN_INVALID_ARGUMENT, "%s: size is 0", function));
    const Operand memory = inspect(ptr, size, function, "ptr");
    if (memory.kind == CISTERN_MEMORY_DEVICE || memory.kind == CISTERN_MEMORY_MANAGED)
        check(fail(CISTERN_INVALID_ARGUMENT, "%s: %p is not host memory", function, ptr));
    check(cistern_provider_supports(&provider, CISTERN_FEATURE_REGISTRATION));
    cistern_block_info block{};
    if (locate(ptr, block) != Ownership::live) block = {};
    if (block.pool != nullptr) block.pool->extensions.ensure<RegisteredBlocks>(*block.pool);
    pin_host(provider, ptr, size, block,
             memory.kind == CISTERN_MEMORY_PINNED && share_driver(*memory.provider, provider));
}

cistern_status RegisteredBlocks::freeing(const void *ptr, const Release &release) {
    cistern_block_info block{};
    const bool is_block = locate(ptr, block) == Ownership::live && block.base == ptr;
    return is_block ? end_around(ptr, block.size, release) : release();
}

cistern_status RegisteredBlocks::resetting(const Release &release) {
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
        if (cistern_block_info block{}; locate(range.start, block) != Ownership::live) continue;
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

using namespace cistern::core;

cistern_status cistern_host_register(cistern_pool *pool, void *ptr, size_t size) {
    CISTERN_TRY(check_usable(pool, __func__));
    return guarded([&] { register_host(*pool->provider, ptr, size); });
}

cistern_status cistern_host_unregister(void *ptr) {
    return guarded([&] { unregister_host(ptr); });
}
