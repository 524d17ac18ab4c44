// The ops that every provider must have.
#include "providers/gpu/ops.hpp"

#include <cistern/plugin/kit.hpp>

#include "providers/gpu/provider.hpp"
#include "src/support/try.hpp"

namespace cistern::gpu {
using enum Action::Kind;

cistern_status create(const Vendor &vendor, const cistern_provider_args &args,
                      void **provider) noexcept {
    const cistern_services &services = *args.services;
    // The vendor's driver object lives right behind the provider.
    static_assert(sizeof(Provider) % alignof(void *) == 0);
    auto *memory =
        static_cast<Provider *>(services.bookkeeping_alloc(sizeof(Provider) + vendor.driver_bytes));
    if (memory == nullptr) return CISTERN_OUT_OF_MEMORY;
    auto *self = new (memory) Provider{vendor, services, *vendor.construct_driver(memory + 1)};
    const cistern_status status = self->open(args);
    if (status == CISTERN_OK) {
        *provider = self;
    } else {
        destroy(*self);
    }
    return status;
}

void destroy(Provider &self) noexcept {
    const cistern_services &services = self.services();
    const size_t bytes = sizeof(Provider) + self.vendor().driver_bytes;
    self.~Provider();
    services.bookkeeping_free(&self, bytes);
}

cistern_status describe(Provider &self, cistern_provider_info *info) noexcept {
    self.describe(*info);
    return CISTERN_OK;
}

cistern_status alloc(Provider &self, size_t size, void **ptr) noexcept {
    // Intel's driver ends the process when it is asked for this much.
    constexpr size_t least_absurd_bytes = size_t{1} << 45;
    if (size >= least_absurd_bytes && self.kind() == CISTERN_MEMORY_PINNED)
        return self.services().fail(CISTERN_OUT_OF_MEMORY, "no host can pin that much");
    return self.run_on_device({takes_memory, "allocate", size},
                              [&] { return self.driver().alloc(self.kind(), size, *ptr); });
}

cistern_status free(Provider &self, void *ptr, size_t size) noexcept {
    return self.run_on_memory({can_lapse, "free", size}, ptr,
                              [&] { return self.driver().free(self.kind(), ptr); });
}

cistern_status get_group(Provider &self, cistern_feature feature, const void **ops) noexcept {
    CISTERN_TRY(self.supports(feature));
    if (feature == CISTERN_FEATURE_VIRTUAL_MEMORY) *ops = &virtual_memory_ops;
    if (feature == CISTERN_FEATURE_STREAMS) *ops = &stream_ops;
    if (feature == CISTERN_FEATURE_TRANSFERS) *ops = &transfer_ops;
    if (feature == CISTERN_FEATURE_CLASSIFICATION) *ops = &classification_ops;
    if (feature == CISTERN_FEATURE_HINTS) *ops = &hint_ops;
    if (feature == CISTERN_FEATURE_REGISTRATION) *ops = &registration_ops;
    if (feature == CISTERN_FEATURE_PEERS) *ops = &peer_ops;
    if (feature == CISTERN_FEATURE_CAPTURES) *ops = &capture_ops;
    if (feature == CISTERN_FEATURE_SHARING) *ops = &sharing_ops;
    if (feature == CISTERN_FEATURE_PAGE_SHARING) *ops = &page_sharing_ops;
    if (feature == CISTERN_FEATURE_DMA_BUF) *ops = &dma_buf_ops;
    return CISTERN_OK;
}

cistern_status check_reset(Provider &self) noexcept {
    return self.run({orders_work, "use the pool"}, [] { return Result{}; });
}

cistern_status available(Provider &self, size_t *available_bytes) noexcept {
    if (self.draws_on_host()) {
        size_t total_bytes = 0;
        self.services().host_capacity(&total_bytes, available_bytes);
        return CISTERN_OK;
    }
    return self.run_on_device({needs_driver, "ask for the device's free memory"},
                              [&] { return self.driver().free_bytes(*available_bytes); });
}

}  // namespace cistern::gpu
