// Who takes the suite. A pool joins with its keys in a list; a vendor, with a line at the end.
#include "test/conformance/fixture.hpp"

namespace cistern::test {
namespace {

std::vector<Pair> host_pairs() {
    return {{{}, "pool=heap"}, {{}, "pool=heap,backing=native"}, {{}, "pool=direct"}};
}

std::vector<Pair> gpu_pairs(Backend backend) {
    return {
        {backend, "pool=heap"},
        {backend, "pool=heap,streams=declared"},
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

// "pool=heap,memory=pinned" is "heap_pinned".
std::string name_of(const testing::TestParamInfo<Pair> &info) {
    std::string name;
    const std::string &keys = info.param.keys;
    for (size_t at = keys.find('='); at != std::string::npos; at = keys.find('=', at + 1)) {
        name += (name.empty() ? "" : "_") + keys.substr(at + 1, keys.find(',', at) - at - 1);
    }
    return name;
}

#define TAKES_THE_HOST_SUITE(name, pairs) \
    INSTANTIATE_TEST_SUITE_P(name, EveryPool, testing::ValuesIn(pairs), name_of)
#define TAKES_THE_GPU_SUITE(name, pairs) \
    TAKES_THE_HOST_SUITE(name, pairs);   \
    INSTANTIATE_TEST_SUITE_P(name, EveryGpuPool, testing::ValuesIn(pairs), name_of)

TAKES_THE_HOST_SUITE(Os, host_pairs());
TAKES_THE_GPU_SUITE(SimulatedCuda, gpu_pairs(Backend::simulated_cuda));
TAKES_THE_GPU_SUITE(SimulatedOldCuda, old_driver_pairs(Backend::simulated_cuda));
TAKES_THE_GPU_SUITE(RealCuda, gpu_pairs(Backend::real_cuda));

}  // namespace
}  // namespace cistern::test
