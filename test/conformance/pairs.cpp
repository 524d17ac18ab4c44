// Who takes the suite. A pool joins with its keys in a list; a vendor, with a line at the end.
#include "test/conformance/fixture.hpp"

namespace cistern::test {
namespace {

std::vector<Pair> host_pairs() {
    return {{{}, "pool=heap"},
            {{}, "pool=heap,backing=native"},
            {{}, "pool=direct"},
            {{}, "pool=arena"},
            {{}, "pool=heap,slab_limit=4KiB,reserve=8MiB"},
            {{}, "pool=heap,shareable=on"},
            {{}, "pool=heap,huge_pages=never,prefault=on"}};
}

std::vector<Pair> every_pool_on(Source source) {
    return {{{}, "pool=heap", {}, source},
            {{}, "pool=direct", {}, source},
            {{}, "pool=arena", {}, source}};
}

// The tests of stream order want a block to be reused while its neighbours live, and no arena's is.
std::vector<Pair> arena_pairs(Backend backend) {
    return {{backend, "pool=arena"}, {backend, "pool=arena,memory=pinned"}};
}

std::vector<Pair> jemalloc_pairs(Backend backend) {
    return {{backend, "pool=jemalloc"},
            {backend, "pool=jemalloc,memory=pinned"},
            {backend, "pool=jemalloc,memory=managed"}};
}

std::vector<Pair> numa_pairs() {
    return {{{}, "pool=heap,policy=bind", {}, Source::numa},
            {{}, "pool=heap,policy=split,shareable=on", {}, Source::numa},
            {{}, "pool=direct,policy=interleave", {}, Source::numa},
            {{}, "pool=arena,policy=preferred", {}, Source::numa}};
}

std::vector<Pair> jemalloc_on(Source source) {
    return {{{}, "pool=jemalloc", {}, source}};
}

std::vector<Pair> gpu_pairs(Backend backend) {
    return {
        {backend, "pool=heap"},
        {backend, "pool=heap,streams=declared"},
        {backend, "pool=heap,shareable=on"},
        {backend, "pool=heap,backing=native"},
        {backend, "pool=heap,backing=native,streams=declared"},
        {backend, "pool=heap,memory=pinned"},
        {backend, "pool=heap,memory=managed,streams=declared"},
        {backend, "pool=direct"},
        {backend, "pool=direct,memory=pinned,streams=declared"},
        {backend, "pool=direct,memory=managed"},
    };
}

std::vector<Pair> old_driver_pairs(Backend backend) {
    simulated::Profile profile = simulated::no_stream_ids;
    profile.virtual_memory = profile.rdma_pages = false;
    return {{backend, "pool=heap", profile}};
}

std::vector<Pair> top_address_pairs(Backend backend) {
    constexpr simulated::Profile top{.top_addresses = true};
    return {{backend, "pool=heap,backing=native", top},
            {backend, "pool=heap,backing=moving", top},
            {backend, "pool=direct", top}};
}

// The pools are the same for every vendor, so a few pairs cover another form of a driver.
std::vector<Pair> some_pairs(Backend backend, const char *second) {
    return {{backend, "pool=heap"}, {backend, second}};
}

// Each version has its own way to wait for a list whose handle is not at hand. The loader's is the
// oldest.
std::vector<Pair> level_zero_pairs() {
    constexpr Backend backend = Backend::simulated_level_zero;
    return {{backend, "pool=heap", {.top_addresses = true}},
            {backend, "pool=heap,backing=moving"},
            {backend, "pool=heap,memory=managed", simulated::no_concurrent_managed_access},
            {backend, "pool=direct"},
            {backend, "pool=heap,memory=managed,streams=declared", {.level_zero_minor = 6}}};
}

std::vector<Pair> level_zero_loader_pairs() {
    constexpr Backend backend = Backend::simulated_level_zero_under_loader;
    return {{backend, "pool=heap"},
            {backend, "pool=heap,backing=native,streams=declared,free_policy=blocking"},
            {backend, "pool=heap,memory=managed"},
            {backend, "pool=direct,memory=pinned"}};
}

// "pool=heap,memory=pinned" is "heap_pinned".
std::string name_of(const testing::TestParamInfo<Pair> &info) {
    std::string name;
    const std::string &keys = info.param.keys;
    for (size_t at = keys.find('='); at != std::string::npos; at = keys.find('=', at + 1)) {
        name += (name.empty() ? "" : "_") + keys.substr(at + 1, keys.find(',', at) - at - 1);
    }
    return name;
}

// CTest starts the program for each case, and registering all the others would take most of its
// time.
auto unless_filtered_out(const std::string &taker, std::vector<Pair> pairs) {
    const std::string filter = testing::GTEST_FLAG(filter);
    const bool names_one_case = filter.find_first_of("*?:-") == std::string::npos;
    if (names_one_case && !filter.starts_with(taker + "/")) pairs.clear();
    return testing::ValuesIn(pairs);
}

#define TAKES_THE_HOST_SUITE(name, pairs) \
    INSTANTIATE_TEST_SUITE_P(name, EveryPool, unless_filtered_out(#name, pairs), name_of)
#define TAKES_THE_GPU_SUITE(name, pairs) \
    TAKES_THE_HOST_SUITE(name, pairs);   \
    INSTANTIATE_TEST_SUITE_P(name, EveryGpuPool, unless_filtered_out(#name, pairs), name_of)

TAKES_THE_HOST_SUITE(Os, host_pairs());
TAKES_THE_HOST_SUITE(File, every_pool_on(Source::file));
TAKES_THE_HOST_SUITE(Fixed, every_pool_on(Source::fixed));
TAKES_THE_HOST_SUITE(Numa, numa_pairs());
TAKES_THE_HOST_SUITE(JemallocOnOs, jemalloc_on(Source::own));
TAKES_THE_HOST_SUITE(JemallocOnFile, jemalloc_on(Source::file));
TAKES_THE_HOST_SUITE(JemallocOnFixed, jemalloc_on(Source::fixed));
TAKES_THE_HOST_SUITE(JemallocOnNuma, jemalloc_on(Source::numa));
TAKES_THE_GPU_SUITE(JemallocOnSimulatedCuda, jemalloc_pairs(Backend::simulated_cuda));
TAKES_THE_GPU_SUITE(JemallocOnRealCuda, jemalloc_pairs(Backend::real_cuda));
TAKES_THE_GPU_SUITE(FixedOnSimulatedCuda,
                    std::vector<Pair>({{Backend::simulated_cuda, "pool=heap", {}, Source::fixed}}));
TAKES_THE_HOST_SUITE(ArenaOnSimulatedCuda, arena_pairs(Backend::simulated_cuda));
TAKES_THE_HOST_SUITE(ArenaOnRealCuda, arena_pairs(Backend::real_cuda));
TAKES_THE_GPU_SUITE(SimulatedCuda, gpu_pairs(Backend::simulated_cuda));
TAKES_THE_GPU_SUITE(SimulatedOldCuda, old_driver_pairs(Backend::simulated_cuda));
TAKES_THE_GPU_SUITE(SimulatedTopCuda, top_address_pairs(Backend::simulated_cuda));
TAKES_THE_HOST_SUITE(
    ArenaOnSimulatedTopCuda,
    std::vector<Pair>({{Backend::simulated_cuda, "pool=arena", {.top_addresses = true}}}));
TAKES_THE_GPU_SUITE(
    JemallocOnSimulatedTopCuda,
    std::vector<Pair>({{Backend::simulated_cuda, "pool=jemalloc", {.top_addresses = true}}}));
TAKES_THE_GPU_SUITE(RealCuda, gpu_pairs(Backend::real_cuda));
TAKES_THE_GPU_SUITE(SimulatedHip5,
                    some_pairs(Backend::simulated_hip5, "pool=direct,memory=pinned"));
TAKES_THE_GPU_SUITE(SimulatedHip6, some_pairs(Backend::simulated_hip6,
                                              "pool=heap,memory=managed,streams=declared"));
TAKES_THE_GPU_SUITE(SimulatedHip7, std::vector<Pair>({{Backend::simulated_hip7, "pool=heap"}}));
TAKES_THE_GPU_SUITE(RealHip, gpu_pairs(Backend::real_hip));
TAKES_THE_GPU_SUITE(HipOverSimulatedCuda,
                    std::vector<Pair>({{Backend::hip_over_simulated_cuda, "pool=heap"}}));
TAKES_THE_GPU_SUITE(HipOverCuda, gpu_pairs(Backend::hip_over_cuda));
TAKES_THE_GPU_SUITE(SimulatedLevelZero, level_zero_pairs());
TAKES_THE_GPU_SUITE(LevelZeroLoader, level_zero_loader_pairs());
TAKES_THE_GPU_SUITE(RealLevelZero, gpu_pairs(Backend::real_level_zero));

}  // namespace
}  // namespace cistern::test
