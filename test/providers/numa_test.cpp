// Choosing nodes on described machines, and placing pages on this one.
#include <linux/mempolicy.h>
#include <sys/syscall.h>

#include <iomanip>
#include <map>
#include <sstream>

#include "providers/numa/placement.hpp"
#include "test/support/child.hpp"
#include "test/support/gpu_pool.hpp"
#include "test/support/optional_parts.hpp"

namespace cistern::test {
namespace {

// The "0,2" of "bind on nodes 0,2, beside processors 0-1".
std::string nodes_of(const std::string &spec) {
    const std::string name = OpenPool{spec}.provider_info().device_name;
    const size_t start = name.find_first_of("0123456789");
    return name.substr(start, name.find(", ") - start);
}

TEST(NodeChoice, OnASyntheticMachine) {
    const VariableScope machine{"HWLOC_SYNTHETIC", "pack:4 [numa(memory=1GiB)] core:2 pu:1"};
    EXPECT_EQ(nodes_of("numa"), "0-3");
    EXPECT_EQ(nodes_of("numa:2"), "2");
    EXPECT_EQ(nodes_of("numa,nodes=\"3, 0-1\""), "3,0-1");
    EXPECT_EQ(nodes_of("numa,nodes=highest_capacity"), "0-3");
    EXPECT_EQ(OpenPool{"numa,nodes=1-2"}.provider_info().total_bytes, 2 * gib);
    EXPECT_EQ(OpenPool{"numa"}.provider_info().device_count, 4);
    EXPECT_FAILS(try_open("numa:4"), CISTERN_UNAVAILABLE, {"no node 4", "0-3"});
    EXPECT_FAILS(try_open("numa,nodes=highest_bandwidth"), CISTERN_UNSUPPORTED, {"bandwidth"});
    void *ptr = nullptr;
    EXPECT_FAILS(cistern_alloc(OpenPool{"numa"}.get(), 1, 0, &ptr), CISTERN_UNSUPPORTED,
                 {"another machine"});
}

// Nodes 0 and 1 are ordinary, and 1 is the larger. 2 and 3 are small and wide, beside them. The
// first GPU is on the second socket.
class TwoSockets : public testing::Test {
    const VariableScope machine_{"HWLOC_XMLFILE", TWO_SOCKETS};
};

TEST_F(TwoSockets, ChoosesByEachMeasure) {
    EXPECT_EQ(nodes_of("numa,nodes=highest_bandwidth"), "2-3");
    EXPECT_EQ(nodes_of("numa,nodes=Lowest_Latency"), "0-1");
    EXPECT_EQ(nodes_of("numa,nodes=highest_capacity"), "1");
    EXPECT_EQ(nodes_of("numa,nodes=nearest"), "0-3");
    EXPECT_EQ(nodes_of("numa,near=0000:20:00.0"), "0,2");
    EXPECT_EQ(nodes_of("numa,near=10:00.0,nodes=highest_bandwidth"), "3");
    EXPECT_FAILS(try_open("numa,near=0000:99:00.0"), CISTERN_UNAVAILABLE, {"0000:99:00.0"});
}

TEST_F(TwoSockets, FindsTheNodesBesideAGpuOfEachVendor) {
    for (const Backend backend :
         {Backend::simulated_cuda, Backend::simulated_hip6, Backend::simulated_level_zero}) {
        const auto gpu = open_gpu(backend);
        for (const int device : {0, 1}) {
            std::ostringstream spec;
            spec << "numa,nodes=lowest_latency,near="
                 << std::quoted(gpu->spec("", device), '"', '"');
            EXPECT_EQ(nodes_of(spec.str()), device == 0 ? "1" : "0");
        }
        expect_driver_left_clean(*gpu);
    }
    EXPECT_FAILS(try_open("numa,near=os"), CISTERN_UNSUPPORTED, {"PCI address"});
}

TEST_F(TwoSockets, RefusesKeysThatMakeNoSense) {
    for (const char *list :
         {"x", "1-0", "-1", "0-", "\"0,\"", "\"0 1\"", "1024", "99999999999", "0.5"})
        EXPECT_INVALID(try_open(std::string{"numa,nodes="} + list), {"nodes"}) << list;
    for (const char *list : {"1", "\"1,0\"", "1-2", "\"1,2,3\"", "\"1,x\""}) {
        EXPECT_INVALID(try_open(std::string{"numa,policy=split,nodes=0-1,weights="} + list),
                       {"weights"});
    }
    EXPECT_INVALID(try_open("numa,nodes=\"0,0\""), {"twice"});
    EXPECT_INVALID(try_open("numa:0,nodes=0"), {"not both"});
    EXPECT_INVALID(try_open("numa,nodes=0,near=10:00.0"), {"near goes with"});
    EXPECT_INVALID(try_open("numa,policy=local,nodes=0"), {"local"});
    EXPECT_INVALID(try_open("numa,weights=1"), {"policy=split"});
    EXPECT_INVALID(try_open("numa,policy=split,stripe=1000"), {"stripe"});
}

TEST_F(TwoSockets, RefusesMemoryThatItCannotPlace) {
    const auto gpu = open_gpu(Backend::simulated_cuda);
    std::ostringstream spec;
    spec << "numa,upstream=" << std::quoted(gpu->spec("memory=pinned"), '"', '"');
    EXPECT_FAILS(try_open(spec.str()), CISTERN_UNSUPPORTED, {"cistern_host_register"});
    EXPECT_FAILS(try_open("numa,upstream=\"fixed,address=0x100000,size=1MiB\""),
                 CISTERN_UNSUPPORTED, {"whole pages"});
}

TEST(Split, GivesEachNodeItsWeightWhereverARangeStarts) {
    numa::Placement placement;
    placement.stripe_bytes = 4096;
    ASSERT_TRUE(placement.nodes.parse("5,2,9") && placement.weights.parse("3,1,2"));
    for (const uintptr_t start : {uintptr_t{0}, uintptr_t{0x7f12345000}}) {
        std::map<unsigned, size_t> pages;
        for (uintptr_t address = start; address < start + 600 * 4096; address += 4096) {
            const auto stripe = placement.stripe_at(address);
            ++pages[stripe.node];
            EXPECT_EQ(placement.stripe_at(stripe.end - 1).node, stripe.node);
            EXPECT_NE(placement.stripe_at(stripe.end).node, stripe.node);
        }
        EXPECT_EQ(pages, (std::map<unsigned, size_t>{{2, 100}, {5, 300}, {9, 200}}));
    }
}

// The parameter is more keys.
class RealNodes : public testing::TestWithParam<std::string> {
protected:
    void SetUp() override {
        if (!has_numa()) GTEST_SKIP() << cistern_last_error();
        ASSERT_TRUE(nodes.parse(nodes_of("numa")));
    }

    static int ask(void *address, long flags) {
        int answer = -1;
        EXPECT_EQ(syscall(SYS_get_mempolicy, &answer, nullptr, 0L, address, flags), 0);
        return answer;
    }

    // How many MiB of a new block the kernel has put on each node.
    static std::map<unsigned, double> spread(const std::string &keys, int mode) {
        const OpenPool pool{"numa," + keys + "," + GetParam()};
        char *block = pool.alloc(48 * mib, 4 * kib);
        paint(block, 48 * mib, 1);
        EXPECT_EQ(ask(block + 40 * mib, MPOL_F_ADDR), mode);
        EXPECT_EQ(ask(nullptr, 0), MPOL_DEFAULT) << "the thread's own policy has changed";
        std::map<unsigned, double> found;
        for (size_t offset = 0; offset < 48 * mib; offset += 4 * kib)
            found[static_cast<unsigned>(ask(block + offset, MPOL_F_ADDR | MPOL_F_NODE))] +=
                1. / 256;
        return found;
    }

    numa::Numbers nodes;
};

INSTANTIATE_TEST_SUITE_P(, RealNodes,
                         testing::Values("pool=heap", "pool=direct", "shareable",
                                         "upstream=\"os,prefault=on\""));

TEST_P(RealNodes, BindsToAndPrefersEachOne) {
    for (const unsigned node : nodes) {
        const std::string keys = "nodes=" + std::to_string(node);
        EXPECT_EQ(spread(keys, MPOL_BIND)[node], 48);
        EXPECT_EQ(spread(keys + ",policy=preferred", MPOL_PREFERRED)[node], 48);
    }
}

TEST_P(RealNodes, Interleaves) {
    auto found = spread("policy=interleave", MPOL_INTERLEAVE);
    for (const unsigned node : nodes) EXPECT_NEAR(found[node], 48.0 / double(nodes.count), 2);
}

TEST_P(RealNodes, FollowsTheThread) {
    EXPECT_FALSE(spread("policy=local", MPOL_LOCAL).empty());
}

TEST_P(RealNodes, SplitsByWeight) {
    if (nodes.count < 2) GTEST_SKIP() << "this machine has one node";
    const unsigned first = nodes.values[0];
    const unsigned second = nodes.values[1];
    EXPECT_EQ(spread("policy=split,weights=\"3,1\",nodes=\"" + std::to_string(first) + "," +
                         std::to_string(second) + "\"",
                     MPOL_BIND),
              (std::map<unsigned, double>{{first, 36}, {second, 12}}));
}

}  // namespace
}  // namespace cistern::test
