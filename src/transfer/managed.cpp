#include <cistern/managed.h>

#include "src/core/block/lookup.hpp"
#include "src/transfer/advised_blocks.hpp"
#include "src/transfer/operand.hpp"

namespace cistern::core {
namespace {

Operand inspect_managed(const void *ptr, size_t size, int32_t device, const char *function) {
    Operand operand = inspect(ptr, size, function, "ptr");
    if (operand.kind != CISTERN_MEMORY_MANAGED) {
        check(fail(CISTERN_UNSUPPORTED, "%s: %p is not managed memory, so it stays where it is",
                   function, ptr));
    }
    const cistern_provider &provider = *operand.provider;
    if (device < CISTERN_DEVICE_HOST || device >= provider.info.device_count) {
        check(fail(CISTERN_INVALID_ARGUMENT,
                   "%s: there is no device %d: %s has %d, counted from 0, and the host is %d",
                   function, device, provider.plugin_name, provider.info.device_count,
                   CISTERN_DEVICE_HOST));
    }
    if (cistern_provider_supports(operand.provider, CISTERN_FEATURE_HINTS) != CISTERN_OK)
        check(fail(CISTERN_UNSUPPORTED, "%s: %s", function, cistern_last_error()));
    return operand;
}

void advise(const void *ptr, size_t size, cistern_advice advice, int32_t device) {
    const bool takes_device =
        advice == CISTERN_ADVICE_PREFERRED_LOCATION || advice >= CISTERN_ADVICE_ACCESSED_BY;
    const Operand operand =
        inspect_managed(ptr, size, takes_device ? device : CISTERN_DEVICE_HOST, "cistern_advise");
    const auto &hints = operand.provider->hints;
    const int32_t own_device = operand.provider->info.device;
    // Noting it may fail, and comes first. If the driver then refuses, the free unsets it in vain.
    if (cistern_block_info block{}; advice % 2 != 0 && locate(ptr, block) == Ownership::live) {
        block.pool->extensions.ensure<AdvisedBlocks>(*block.pool)
            .add(block, advice, advice == CISTERN_ADVICE_ACCESSED_BY ? device : own_device);
    }
    check(hints.advise(hints.state, ptr, size, advice, takes_device ? device : own_device));
}

}  // namespace
}  // namespace cistern::core

using namespace cistern::core;

cistern_status cistern_prefetch(const void *ptr, size_t size, int32_t device, void *stream) {
    if (size == 0) return CISTERN_OK;
    return guarded([&] {
        const Operand operand = inspect_managed(ptr, size, device, "cistern_prefetch");
        const auto &hints = operand.provider->hints;
        check(hints.prefetch(hints.state, ptr, size, device, stream));
    });
}

cistern_status cistern_advise(const void *ptr, size_t size, cistern_advice advice, int32_t device) {
    if (advice < CISTERN_ADVICE_READ_MOSTLY || advice > CISTERN_ADVICE_UNSET_ACCESSED_BY) {
        return fail(CISTERN_INVALID_ARGUMENT, "%s: %d is no cistern_advice", __func__,
                    static_cast<int>(advice));
    }
    return size == 0 ? CISTERN_OK : guarded([&] { advise(ptr, size, advice, device); });
}
