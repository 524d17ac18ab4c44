#include "test/runtimes/amd/topology.hpp"

#include <dlfcn.h>

#include <filesystem>
#include <fstream>
#include <vector>

namespace cistern::stand_in {
namespace {

using std::filesystem::path;
using Properties = std::vector<std::pair<const char *, int64_t>>;

constexpr int cpu_node = 0;
constexpr int64_t first_simd_id = 0x80001000;

enum Heap { system_heap = 0, public_device_heap = 1 };
enum Link { pci_express = 2, xgmi = 11 };

// Other processes may be reading the same files, so each is replaced in one step.
void write(const path &file, const std::string &text) {
    std::filesystem::create_directories(file.parent_path());
    const path draft = file.string() + "." + std::to_string(getpid());
    if (!(std::ofstream{draft} << text)) die("cannot write %s", draft.c_str());
    std::filesystem::rename(draft, file);
}

void write(const path &file, const Properties &properties) {
    std::string text;
    for (const auto &[name, value] : properties)
        text += std::string{name} + " " + std::to_string(value) + "\n";
    write(file, text);
}

void write_entry(const path &list, int index, const Properties &properties) {
    write(list / std::to_string(index) / "properties", properties);
}

// Each node is linked to every other.
void write_links(const path &folder, int node) {
    for (int other = 0, index = 0; other <= device_count; ++other) {
        if (other == node) continue;
        write_entry(folder / "io_links", index++,
                    {{"type", node == cpu_node || other == cpu_node ? pci_express : xgmi},
                     {"node_from", node},
                     {"node_to", other},
                     {"weight", 20},
                     {"flags", 1}});
    }
}

void write_cpu(const path &folder) {
    write(folder / "gpu_id", "0\n");
    write(folder / "properties", {{"cpu_cores_count", sysconf(_SC_NPROCESSORS_CONF)},
                                  {"mem_banks_count", 1},
                                  {"io_links_count", device_count},
                                  {"max_engine_clk_ccompute", 3000}});
    write_entry(folder / "mem_banks", 0,
                {{"heap_type", system_heap},
                 {"size_in_bytes", host_bytes},
                 {"width", 64},
                 {"mem_clk_max", 3200}});
}

void write_gpu(const path &folder, int device) {
    constexpr int cache_levels = 2;  // ROCr asserts that there are some
    constexpr int64_t doorbells_of_64_bits = 0x2000;
    constexpr int64_t watch_points = 0x280;
    constexpr int64_t shared_virtual_memory = 0x0c000000;
    write(folder / "gpu_id", std::to_string(gpu_id_of(device)) + "\n");
    write(folder / "properties",
          {{"vendor_id", 0x1002},
           {"device_id", 0x740f},
           {"gfx_target_version", 90010},
           {"unique_id", 0x1235 + device},
           {"location_id", (device + 1) << 8},
           {"drm_render_minor", first_render_minor + device},
           {"hive_id", 1},
           {"capability", doorbells_of_64_bits | watch_points | shared_virtual_memory},
           {"mem_banks_count", 1},
           {"caches_count", cache_levels},
           {"io_links_count", device_count},
           {"simd_count", 32},
           {"simd_id_base", first_simd_id},
           {"simd_per_cu", 4},
           {"simd_arrays_per_engine", 1},
           {"cu_per_simd_array", 4},
           {"array_count", 2},
           {"num_xcc", 1},
           {"max_waves_per_simd", 8},
           {"wave_front_size", 64},
           {"lds_size_in_kb", 64},
           {"max_slots_scratch_cu", 32},
           {"cwsr_size", 1 << 20},
           {"ctl_stack_size", page_bytes},
           {"num_cp_queues", 24},
           {"num_sdma_engines", 2},
           {"num_sdma_xgmi_engines", 3},
           {"num_sdma_queues_per_engine", 8},
           {"max_engine_clk_fcompute", 1700},
           {"fw_version", 90},
           {"sdma_fw_version", 8}});
    write_entry(folder / "mem_banks", 0,
                {{"heap_type", public_device_heap},
                 {"size_in_bytes", device_bytes()},
                 {"width", 4096},
                 {"mem_clk_max", 1600}});
    constexpr int gpu_data_cache = 9;
    for (int level = 1; level <= cache_levels; ++level) {
        write_entry(folder / "caches", level - 1,
                    {{"processor_id_low", first_simd_id},
                     {"level", level},
                     {"size", level == 1 ? 16 : 128},
                     {"cache_line_size", 128},
                     {"type", gpu_data_cache}});
    }
}

// The runtime lists folders, so they are real ones, beside this library.
path write_topology() {
    Dl_info library{};
    dladdr(reinterpret_cast<void *>(write_topology), &library);
    path root = path{library.dli_fname}.replace_filename("kfd_topology");
    write(root / "generation_id", "1\n");
    write(root / "system_properties",
          {{"platform_oem", 0}, {"platform_id", 0}, {"platform_rev", 0}});
    for (int node = 0; node <= device_count; ++node) {
        const path folder = root / "nodes" / std::to_string(node);
        node == cpu_node ? write_cpu(folder) : write_gpu(folder, node - 1);
        write_links(folder, node);
    }
    return root;
}

}  // namespace

std::string redirect(const char *path) {
    constexpr std::string_view in_sysfs = "/sys/devices/virtual/kfd/kfd/topology";
    if (!std::string_view{path}.starts_with(in_sysfs)) return path;
    static const std::string root = write_topology();
    return root + (path + in_sysfs.size());
}

}  // namespace cistern::stand_in
