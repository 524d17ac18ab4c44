// What the shared layer and the core know of Level Zero.
#include <cistern/level_zero.h>

#include "providers/gpu/level_zero/driver.hpp"
#include "providers/gpu/level_zero/options.hpp"
#include "providers/gpu/ops.hpp"
#include "providers/gpu/system.hpp"

namespace cistern::gpu::level_zero {
namespace {

constexpr std::array sonames{system::is_windows ? "ze_loader.dll" : "libze_loader.so.1"};

constexpr Vendor vendor{
    .title = "Level Zero",
    .sonames = sonames,
    .remedy = "install the Level Zero loader and Intel's GPU driver",
    .visibility_variable = "ZE_AFFINITY_MASK",
    .alignment_bytes = alignment_bytes,
    .granularity_bytes = size_t{2} << 20,
    .driver_bytes = sizeof(ZeDriver),
    .construct_driver = [](void *memory) -> Driver * { return new (memory) ZeDriver; },
    .sharing = {sizeof(cistern_sharing_info), "level_zero", 0},
    .options = all_options,
    .has_device_handles = true,
    .has_default_streams = false,
    .stream_flags = CISTERN_STREAM_EXCLUSIVE,
    .device_spacing_bytes = alignment_bytes,
    .has_resets = false,
    .provider_flags = CISTERN_PROVIDER_PRIVATE_PAGES | CISTERN_PROVIDER_QUEUES_HOST_COPIES |
                      CISTERN_PROVIDER_RELEASES_LATE,
};

constexpr cistern_plugin plugin{sizeof plugin, CISTERN_PLUGIN_ABI_VERSION, "level_zero",
                                &provider_ops<vendor>, nullptr};

}  // namespace
}  // namespace cistern::gpu::level_zero

const cistern_plugin *cistern_plugin_level_zero() {
    return &cistern::gpu::level_zero::plugin;
}
