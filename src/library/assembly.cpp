// What libcistern is made of.
#include "src/core/base/assembly.hpp"

#include "pools/arena/arena.hpp"
#include "pools/direct/direct.hpp"
#include "pools/heap/plugin.hpp"
#include "providers/os/os.hpp"
#include "providers/stacked/fallback.hpp"
#include "src/arrays/array_blocks.hpp"
#include "src/core/alloc/recorded_streams.hpp"
#include "src/core/block/call_sites.hpp"
#include "src/core/block/labels.hpp"
#include "src/debug/extension.hpp"
#include "src/migration/backup.hpp"
#include "src/sharing/extension.hpp"
#include "src/trace/extension.hpp"
#include "src/transfer/advised_blocks.hpp"
#include "src/transfer/registered_blocks.hpp"

namespace cistern::assembly {
namespace {

constexpr std::array plugins{&heap::plugin, &direct::plugin,  &arena::plugin,
                             &os::plugin,   &os::file_plugin, &os::fixed_plugin};

// An array may refuse a free, so nothing is undone before it has been asked. A trace has the blocks
// as the program sees them, without their guards.
constexpr std::array extension_types{
    &arrays::ArrayBlocks::type,    &core::RecordedBlocks::type, &core::AdvisedBlocks::type,
    &core::RegisteredBlocks::type, &sharing::exports_extension, &core::Labels::type,
    &sharing::imports_extension,   &migration::Backup::type,    &migration::ProgressCallback::type,
    &core::CallSites::type,        &trace::extension,           &debug::extension,
};
static_assert(extension_types.size() <= core::Extensions::most_types);

constexpr const char *by_system([[maybe_unused]] const char *posix,
                                [[maybe_unused]] const char *windows) {
#ifdef _WIN32
    return windows;
#else
    return posix;
#endif
}

}  // namespace

constinit const std::span<const cistern_plugin *const> built_in_plugins{plugins};
constinit const cistern_plugin &default_pool = heap::plugin;
constinit const cistern_plugin &host_provider = os::plugin;
constinit const cistern_provider_ops &fallback_provider = stacked::fallback_ops;
constinit const std::span<core::ExtensionType *const> extensions{extension_types};

constinit const std::array<core::Vendor, 3> vendors{{
    {"cuda", by_system("libcuda.so", "nvcuda.dll"), "cuPointerGetAttributes"},
    {"hip", by_system("libamdhip64.so", "amdhip64"), "hipPointerGetAttributes"},
    {"level_zero", by_system("libze_loader.so", "ze_loader.dll"), "zeMemGetAllocProperties"},
}};

const char *when_is_it_built(std::string_view plugin) {
    return plugin == "numa" ? "on Linux, where hwloc is found" : nullptr;
}

}  // namespace cistern::assembly
