// The ops tables that every GPU provider shares.
#pragma once

#include "providers/gpu/driver.hpp"

namespace cistern::gpu {

class Provider;

// op<function> is for an ops table, whose functions get the provider as a plain pointer.
template <auto function, typename Value, typename... Arguments>
Value op(void *provider, Arguments... arguments) noexcept {
    return function(*static_cast<Provider *>(provider), arguments...);
}

extern const cistern_virtual_memory_ops virtual_memory_ops;
extern const cistern_stream_ops stream_ops;
extern const cistern_transfer_ops transfer_ops;
extern const cistern_classification_ops classification_ops;
extern const cistern_hint_ops hint_ops;
extern const cistern_registration_ops registration_ops;
extern const cistern_peer_ops peer_ops;
extern const cistern_capture_ops capture_ops;
extern const cistern_sharing_ops sharing_ops;
extern const cistern_page_sharing_ops page_sharing_ops;
extern const cistern_dma_buf_ops dma_buf_ops;

cistern_status reserve(Provider &self, size_t size, void **base) noexcept;
cistern_status unreserve(Provider &self, void *base, size_t size) noexcept;

cistern_status create(const Vendor &vendor, const cistern_provider_args &args,
                      void **provider) noexcept;
void destroy(Provider &self) noexcept;
cistern_status describe(Provider &self, cistern_provider_info *info) noexcept;
cistern_status alloc(Provider &self, size_t size, void **ptr) noexcept;
cistern_status free(Provider &self, void *ptr, size_t size) noexcept;
cistern_status get_group(Provider &self, cistern_feature feature, const void **ops) noexcept;
cistern_status available(Provider &self, size_t *available_bytes) noexcept;
cistern_status check_reset(Provider &self) noexcept;
const char *why_plain(Provider &self) noexcept;
cistern_status check_suspend(Provider &self) noexcept;

template <const Vendor &Chosen>
inline constexpr cistern_provider_ops provider_ops{
    .struct_size = sizeof(cistern_provider_ops),
    .options = Chosen.options.data(),
    .option_count = Chosen.options.size(),
    .create = [](const cistern_provider_args *args,
                 void **provider) { return create(Chosen, *args, provider); },
    .destroy = op<destroy>,
    .describe = op<describe>,
    .alloc = op<alloc>,
    .free = op<free>,
    .get_group = op<get_group>,
    .available = op<available>,
    .why_plain = op<why_plain>,
    .check_suspend = op<check_suspend>,
    .check_reset = Chosen.has_resets ? op<check_reset, cistern_status> : nullptr,
};

}  // namespace cistern::gpu
