#include "test/runtimes/intel/queries.hpp"

#include <cerrno>
#include <cstring>
#include <string>

#include "test/runtimes/intel/model.hpp"

namespace cistern::stand_in {
namespace {

template <typename... Records>
std::string bytes_of(const Records &...records) {
    return (std::string{reinterpret_cast<const char *>(&records), sizeof records} + ...);
}

// Most answers are a count, padding, and that many records.
template <typename... Records>
std::string list_of(const Records &...records) {
    return bytes_of(uint32_t{sizeof...(records)}, uint32_t{0}, records...);
}

std::string configuration() {
    const uint64_t revision_and_id = uint64_t{model().revision} << 16 | model().pci_id;
    constexpr uint64_t flags = DRM_XE_QUERY_CONFIG_FLAG_HAS_VRAM;
    constexpr uint64_t highest_priority = 2;
    return list_of(revision_and_id, flags, device_page_bytes, uint64_t{model().address_bits},
                   highest_priority);
}

std::string tiles() {
    drm_xe_gt tile{};
    tile.reference_clock = clock_hertz;
    tile.near_mem_regions = 1U << device_region;
    tile.far_mem_regions = 1U << host_region;
    tile.ip_ver_major = model().graphics_major;
    tile.ip_ver_minor = model().graphics_minor;
    return list_of(tile);
}

std::string engines() {
    const auto engine = [](uint16_t engine_class) {
        drm_xe_engine described{};
        described.instance.engine_class = engine_class;
        return described;
    };
    const drm_xe_engine copy = engine(DRM_XE_ENGINE_CLASS_COPY);
    const drm_xe_engine compute = engine(DRM_XE_ENGINE_CLASS_COMPUTE);
    if (!model().has_render_engine) return list_of(copy, compute);
    return list_of(engine(DRM_XE_ENGINE_CLASS_RENDER), copy, compute);
}

std::string regions(uint64_t used_device_bytes) {
    drm_xe_mem_region host{};
    host.mem_class = DRM_XE_MEM_REGION_CLASS_SYSMEM;
    host.instance = host_region;
    host.min_page_size = page_bytes;
    host.total_size = host_bytes;
    drm_xe_mem_region device{};
    device.mem_class = DRM_XE_MEM_REGION_CLASS_VRAM;
    device.instance = device_region;
    device.min_page_size = device_page_bytes;
    device.total_size = device.cpu_visible_size = device_bytes();
    device.used = used_device_bytes;
    return list_of(host, device);
}

// Eight subslices of eight execution units.
std::string topology() {
    const auto eight_of = [](uint16_t type) {
        constexpr uint16_t tile = 0;
        constexpr uint64_t mask = 0xff;
        return bytes_of(tile, type, uint32_t{sizeof mask}, mask);
    };
    return eight_of(DRM_XE_TOPO_DSS_GEOMETRY) + eight_of(DRM_XE_TOPO_DSS_COMPUTE) +
           eight_of(DRM_XE_TOPO_SIMD16_EU_PER_DSS);
}

std::string cycles() {
    drm_xe_query_engine_cycles now{};
    now.width = 64;
    now.cpu_timestamp = now_ns();
    now.engine_cycles = clock_ticks();
    return bytes_of(now);
}

// The firmware's table, of which the driver needs these entries.
std::string hardware_table() {
    enum Key : uint32_t {
        slices = 1,
        subslices = 2,
        units_in_subslice = 3,
        memory_channels = 10,
        memory_type = 11,
        threads_in_unit = 15,
        render_engines = 23,
        compute_engines = 24,
        context_save_mebibytes = 62,
        cache_bank_kibibytes = 64,
        local_memory_kibibytes = 65,
    };
    const auto entry = [](Key key, uint32_t value) {
        constexpr uint32_t value_count = 1;
        return bytes_of(key, value_count, value);
    };
    constexpr uint32_t gddr6 = 4;
    return entry(slices, 2) + entry(subslices, 8) + entry(units_in_subslice, 8) +
           entry(memory_channels, 4) + entry(memory_type, gddr6) + entry(threads_in_unit, 8) +
           entry(render_engines, 1) + entry(compute_engines, 1) + entry(context_save_mebibytes, 1) +
           entry(cache_bank_kibibytes, 256) + entry(local_memory_kibibytes, 128);
}

// Empty for a query that an older kernel would not know either.
std::string reply_to(uint32_t query, uint64_t used_device_bytes) {
    switch (query) {
        case DRM_XE_DEVICE_QUERY_CONFIG:
            return configuration();
        case DRM_XE_DEVICE_QUERY_GT_LIST:
            return tiles();
        case DRM_XE_DEVICE_QUERY_ENGINES:
            return engines();
        case DRM_XE_DEVICE_QUERY_MEM_REGIONS:
            return regions(used_device_bytes);
        case DRM_XE_DEVICE_QUERY_GT_TOPOLOGY:
            return topology();
        case DRM_XE_DEVICE_QUERY_ENGINE_CYCLES:
            return cycles();
        case DRM_XE_DEVICE_QUERY_HWCONFIG:
            return hardware_table();
        default:
            return {};
    }
}

}  // namespace

int answer(drm_xe_device_query &query, uint64_t used_device_bytes) {
    const std::string reply = reply_to(query.query, used_device_bytes);
    if (reply.empty() || (query.size != 0 && query.size != reply.size())) return EINVAL;
    if (query.size != 0)
        std::memcpy(reinterpret_cast<void *>(query.data), reply.data(), reply.size());
    query.size = static_cast<uint32_t>(reply.size());
    return 0;
}

}  // namespace cistern::stand_in
