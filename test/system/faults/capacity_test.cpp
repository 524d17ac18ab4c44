// What a pool may use of the host, by made-up cgroup and meminfo files.
#include <cistern/cuda.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>

#include "test/providers/fixture.hpp"

namespace cistern::test {
namespace {

// While there are any, they are all of the kernel's files.
std::map<std::string, std::string> kernel_files;

class Capacity : public SimulatedGpu {
protected:
    Capacity() { require(cistern_plugin_register(cistern_plugin_cuda())); }
    ~Capacity() override { kernel_files.clear(); }

    static void make_up(std::map<std::string, std::string> files) {
        kernel_files = std::move(files);
        kernel_files["/proc/meminfo"] = "MemFree:   1024 kB\nMemAvailable:   102400 kB\n";
    }

    // Total and available, in MiB.
    using Figures = std::pair<size_t, size_t>;

    static Figures figures_of(const std::string &spec) {
        const OpenPool pool{spec + ",limit=50%"};
        size_t available_bytes = 0;
        require(cistern_provider_available(cistern_pool_provider(pool.get()), &available_bytes));
        const size_t total_bytes = pool.provider_info().total_bytes;
        EXPECT_EQ(pool.stats().limit_bytes, total_bytes / 2);
        return {total_bytes / mib, available_bytes / mib};
    }

    static std::string mebibytes(size_t count) { return std::to_string(count * mib) + "\n"; }
};

TEST_F(Capacity, IsTheHostsWhereNoCgroupHasALimit) {
    make_up({{"/proc/self/cgroup", "0::/job\n"}, {"/sys/fs/cgroup/job/memory.max", "max\n"}});
    const auto host_bytes = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    EXPECT_EQ(figures_of("os"), Figures(host_bytes / mib, 100));
}

TEST_F(Capacity, IsBoundByTheTightestOfACgroupAndItsAncestors) {
    make_up({{"/proc/self/cgroup", "0::/job/step/task\n"},
             {"/sys/fs/cgroup/job/step/task/memory.max", "max\n"},
             {"/sys/fs/cgroup/job/step/memory.max", mebibytes(72)},
             {"/sys/fs/cgroup/job/step/memory.current", mebibytes(2)},
             {"/sys/fs/cgroup/job/memory.max", mebibytes(90)},
             {"/sys/fs/cgroup/job/memory.current", mebibytes(50)}});
    EXPECT_EQ(figures_of("os"), Figures(72, 40));
}

TEST_F(Capacity, ComesFromAnOldCgroupTooWhichMayBeOverItsLimit) {
    make_up({{"/proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/job\n0::/\n"},
             {"/sys/fs/cgroup/memory/job/memory.limit_in_bytes", mebibytes(72)},
             {"/sys/fs/cgroup/memory/job/memory.usage_in_bytes", mebibytes(73)},
             {"/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"}});
    EXPECT_EQ(figures_of("os"), Figures(72, 0));
}

TEST_F(Capacity, OfAnIntegratedDeviceIsTheCgroupsForManagedMemoryAndTheDriversForItsOwn) {
    become({.capacity_bytes = 30 * mib, .integrated = true});
    make_up({{"/proc/self/cgroup", "0::/\n"}, {"/sys/fs/cgroup/memory.max", mebibytes(72)}});
    EXPECT_EQ(figures_of(gpu->spec("memory=device")), Figures(30, 30));
    EXPECT_EQ(figures_of(gpu->spec("memory=managed")), Figures(72, 72));
    EXPECT_EQ(figures_of(gpu->spec("memory=pinned")), Figures(72, 72));
}

}  // namespace
}  // namespace cistern::test

extern "C" int __real_open(const char *path, int flags, ...);

extern "C" int __wrap_open(const char *path, int flags, mode_t mode) {
    using cistern::test::kernel_files;
    if (kernel_files.empty()) return __real_open(path, flags, mode);
    // A group's path may end in a slash.
    std::string name = path;
    if (const size_t twice = name.find("//"); twice != std::string::npos) name.erase(twice, 1);
    const auto found = kernel_files.find(name);
    if (found == kernel_files.end()) return -1;
    const int file = memfd_create("made-up", MFD_CLOEXEC);
    EXPECT_GT(pwrite(file, found->second.data(), found->second.size(), 0), 0);
    return file;
}
