// The ops tables that every GPU provider shares.
#pragma once

#include "providers/gpu/driver.hpp"
#include "providers/gpu/options.hpp"

namespace cistern::gpu {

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

cistern_status reserve(void *provider, size_t size, void **base) noexcept;
cistern_status unreserve(void *provider, void *base, size_t size) noexcept;

cistern_status create(const Vendor &vendor, const cistern_provider_args &args,
                      void **provider) noexcept;
void destroy(void *provider) noexcept;
cistern_status describe(void *provider, cistern_provider_info *info) noexcept;
cistern_status alloc(void *provider, size_t size, void **ptr) noexcept;
cistern_status free(void *provider, void *ptr, size_t size) noexcept;
cistern_status get_group(void *provider, cistern_feature feature, const void **ops) noexcept;
cistern_status available(void *provider, size_t *available_bytes) noexcept;
cistern_status check_reset(void *provider) noexcept;
const char *why_plain(void *provider) noexcept;
cistern_status check_suspend(void *provider) noexcept;

template <const Vendor &Chosen>
inline constexpr cistern_provider_ops provider_ops{
    .struct_size = sizeof(cistern_provider_ops),
    .options = Chosen.options.data(),
    .option_count = Chosen.options.size(),
    .create = [](const cistern_provider_args *args,
                 void **provider) { return create(Chosen, *args, provider); },
    .destroy = destroy,
    .describe = describe,
    .alloc = alloc,
    .free = free,
    .get_group = get_group,
    .available = available,
    .why_plain = why_plain,
    .check_suspend = check_suspend,
    .check_reset = Chosen.has_resets ? check_reset : nullptr,
};

}  // namespace cistern::gpu
