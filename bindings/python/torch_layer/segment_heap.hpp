// A heap on segments that two functions give and take: those of a MemPool's own allocator, or the
// blocks of a pool that has no partitions.
#pragma once

#include <cistern/plugin/plugin.h>

#include "common.hpp"

namespace cistern::torch {

struct SegmentSupply {
    // What PyTorch's own allocator asks for is a multiple of this, and some count on that.
    static constexpr size_t unit_bytes = size_t{2} << 20;

    std::function<void *(size_t)> take;  // null if there is no room
    std::function<void(void *)> give_back;
    DeviceIndex device = 0;
    const cistern_services *services = nullptr;

    // While it is set, this thread's calls get only what the heaps have already.
    static inline thread_local bool is_closed = false;

    template <typename Call>
    cistern_status guarded(Call call) const noexcept {
        try {
            const c10::cuda::CUDAGuard guard{device};
            const c10::cuda::CUDAStreamCaptureModeGuard relaxed{cudaStreamCaptureModeRelaxed};
            if (call()) return CISTERN_OK;
            (void)cudaGetLastError();
            return services->fail(CISTERN_OUT_OF_MEMORY, "the MemPool's allocator has no room");
        } catch (const c10::OutOfMemoryError &error) {
            return services->fail(CISTERN_OUT_OF_MEMORY, "%s", error.what_without_backtrace());
        } catch (const std::exception &error) {
            return services->fail(CISTERN_DRIVER_ERROR, "%s", error.what());
        }
    }
};

inline constexpr cistern_provider_ops segment_ops{
    .struct_size = sizeof segment_ops,
    .create =
        [](const cistern_provider_args *args, void **provider) {
            const auto *given = static_cast<const SegmentSupply *>(args->setup->context);
            if (given == nullptr)
                return args->services->fail(CISTERN_UNSUPPORTED,
                                            "only a MemPool has such a provider");
            auto *supply = new SegmentSupply{*given};
            supply->services = args->services;
            *provider = supply;
            return CISTERN_OK;
        },
    .destroy = [](void *provider) { delete static_cast<SegmentSupply *>(provider); },
    .describe =
        [](void *provider, cistern_provider_info *info) {
            info->kind = CISTERN_MEMORY_DEVICE;
            info->device =
                static_cast<unsigned char>(static_cast<SegmentSupply *>(provider)->device);
            info->device_count = info->device + 1;
            info->alignment_bytes = 256;
            info->granularity_bytes = SegmentSupply::unit_bytes;
            return CISTERN_OK;
        },
    .alloc =
        [](void *provider, size_t size, void **ptr) {
            const auto &supply = *static_cast<SegmentSupply *>(provider);
            return supply.guarded(
                [&] { return !SegmentSupply::is_closed && (*ptr = supply.take(size)) != nullptr; });
        },
    .free =
        [](void *provider, void *ptr, size_t /*size*/) {
            const auto &supply = *static_cast<SegmentSupply *>(provider);
            return supply.guarded([&] {
                supply.give_back(ptr);
                return true;
            });
        },
};

inline Pool open_heap(SegmentSupply supply, bool splits) {
    static constexpr cistern_plugin plugin{sizeof plugin, CISTERN_PLUGIN_ABI_VERSION, "mempool",
                                           &segment_ops, nullptr};
    check(cistern_plugin_register(&plugin));
    const cistern_provider_setup setup{sizeof setup, &supply};
    cistern_provider *made = nullptr;
    check(cistern_provider_create(("mempool:" + std::to_string(supply.device)).c_str(), &setup,
                                  &made));
    const std::shared_ptr<cistern_provider> provider{made, cistern_provider_release};
    // Its provider can neither copy nor fill, which the debug mode would need.
    const char *options = splits ? "debug=off,replace=off" : "debug=off,replace=off,split=off";
    return opened_by([&](cistern_pool **pool) { return cistern_pool_create(made, options, pool); });
}

}  // namespace cistern::torch
