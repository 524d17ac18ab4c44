// What a spec leaves open: the backing, and the device.
#include <cistern/migration.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "test/providers/fixture.hpp"
#include "test/support/gpu_pool.hpp"
#include "test/support/modules.hpp"
#include "test/support/variable.hpp"

namespace cistern::test {
namespace {

class Choice : public testing::Test {
protected:
    void TearDown() override { expect_driver_left_clean(*gpu); }

    void become(Backend backend, const simulated::Profile &profile = {}) {
        gpu.reset();
        gpu = open_gpu(backend, profile);
    }

    // What the pool says must be what it then asks of the driver.
    void expect_backing(const std::string &keys, const std::string &backing, const char *reason) {
        const OpenPool pool{gpu->spec(keys)};
        EXPECT_EQ(pool.setting("backing"), backing) << keys;
        EXPECT_NE(pool.setting("backing_reason").find(reason), std::string::npos)
            << pool.setting("backing_reason");
        const size_t pages = gpu->simulation()->resources().pages;
        pool.alloc(mib);
        EXPECT_EQ(gpu->simulation()->resources().pages == pages, backing == "native") << keys;
    }

    static Module neighbour(const std::string &name) {
        return Module{built_library("neighbours/lib" + name + ".so.2")};
    }

    // As spec(), with no device.
    [[nodiscard]] std::string anywhere(const std::string &keys = "pool=heap") const {
        return gpu->provider_name() + "," + keys + gpu->spec_suffix();
    }

    std::unique_ptr<Gpu> gpu = open_gpu(Backend::simulated_cuda);
};

TEST_F(Choice, CudaMovesPagesUnlessAnMpiLibraryIsLoaded) {
    const Module of_large_numbers = neighbour("mpir");
    expect_backing("", "moving", "nothing in this process");
    const Module mpi = neighbour("mpi");
    expect_backing("", "native", "an MPI library is loaded");
    expect_backing("backing=auto,shareable", "native", "an MPI library is loaded");
    expect_backing("backing=stable", "stable", "backing=stable");
    EXPECT_EQ(OpenPool{"os"}.setting("backing"), "moving");
}

TEST_F(Choice, CudaTakesPlainAllocationsUnderAnMpiLauncher) {
    for (const char *name : {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"}) {
        const VariableScope rank{name, "0"};
        expect_backing("", "native", "an MPI launcher");
    }
    const VariableScope any_job{"SLURM_PROCID", "0"};
    expect_backing("", "moving", "nothing in this process");
}

TEST_F(Choice, CudaTakesPlainAllocationsWhereAnOldNcclCouldMapItsPages) {
    const Module nccl = neighbour("nccl");
    int &version = *nccl.find<int>("neighbour_version");
    version = 22803;
    expect_backing("shareable", "moving", "nothing");
    version = 22707;
    expect_backing("", "native", "NCCL_GRAPH_REGISTER=0");
    become(Backend::simulated_cuda, {.device_count = 1});
    expect_backing("", "moving", "nothing");
    expect_backing("shareable", "native", "NCCL before 2.28");
    const VariableScope off{"NCCL_GRAPH_REGISTER", "0"};
    expect_backing("shareable", "moving", "nothing");
}

TEST_F(Choice, AnNcclThatIsLoadedLaterIsToldNotToRegisterPages) {
    const char *name = "NCCL_GRAPH_REGISTER";
    const VariableScope restored{name, "1"};
    expect_backing("", "moving", "nothing");
    EXPECT_STREQ(std::getenv(name), "1");
    unsetenv(name);
    expect_backing("backing=native", "native", "backing=native");
    become(Backend::simulated_cuda, {.device_count = 1});
    expect_backing("", "moving", "nothing");
    EXPECT_EQ(std::getenv(name), nullptr);
    const std::string path = std::getenv("PATH");
    expect_backing("shareable", "moving", "nothing");
    EXPECT_STREQ(std::getenv(name), "00");
    EXPECT_EQ(std::getenv("PATH"), path);
}

TEST_F(Choice, CudaFreesWithoutWaitingUnlessAnMpiMayBeWatching) {
    become(Backend::simulated_cuda, {.ordered_frees = true});
    const OpenPool pool{gpu->spec("pool=direct")};
    void *stream = gpu->create_stream();
    const std::unique_ptr<Stall> stall = gpu->stall(stream);
    require(cistern_free(pool.alloc(4 * mib)));
    EXPECT_FALSE(stall->released());
    EXPECT_EQ(gpu->simulation()->resources().bytes, 0U);
    stall->release();
    const Module mpi = neighbour("mpi");
    require(cistern_free(pool.alloc(4 * mib)));
    EXPECT_EQ(gpu->simulation()->calls("cuMemFree_v2"), 1U);
}

TEST_F(Choice, HipAndLevelZeroTakePlainAllocationsUnlessToldOtherwise) {
    become(Backend::simulated_hip7);
    expect_backing("", "native", "virtual_memory=on");
    expect_backing("virtual_memory=on", "moving", "nothing");
    become(Backend::simulated_level_zero);
    expect_backing("", "native", "Intel's driver");
    expect_backing("backing=moving", "moving", "backing=moving");
}

TEST_F(Choice, ACallThatNeedsPagesNamesTheKey) {
    const VariableScope rank{"PMI_RANK", "0"};
    for (const auto &[backend, key] : {std::pair{Backend::simulated_cuda, "backing=moving"},
                                       {Backend::simulated_hip7, "virtual_memory=on"},
                                       {Backend::simulated_level_zero, "backing=moving"}}) {
        become(backend);
        const OpenPool pool{gpu->spec()};
        EXPECT_FAILS(cistern_pool_suspend(pool.get(), nullptr), CISTERN_UNSUPPORTED, {key});
        EXPECT_OK(cistern_pool_suspend(OpenPool{gpu->spec(key)}.get(), nullptr));
    }
}

TEST_F(Choice, PagesThatNoPeerCanReachAreNotOfferedToOne) {
    become(Backend::simulated_level_zero);
    EXPECT_FAILS(cistern_pool_allow_peer(OpenPool{gpu->spec("backing=stable")}.get(), 1),
                 CISTERN_UNSUPPORTED, {"backing=native"});
}

TEST_F(Choice, ANameGivesTheSamePoolWhateverHasChangedSince) {
    const OpenPool first{anywhere("name=one")};
    const Module mpi = neighbour("mpi");
    gpu->select_device(1);
    gpu->set_current_context(gpu->primary_context());
    EXPECT_EQ(OpenPool{anywhere("name=one")}.get(), first.get());
    EXPECT_EQ(OpenPool{gpu->spec("name=one,backing=moving")}.get(), first.get());
    EXPECT_INVALID(try_open(gpu->spec("name=one,backing=native")), {"conflicts"});
}

TEST_F(Choice, ASpecWithNoDeviceTakesTheCurrentOneAndKeepsToIt) {
    EXPECT_EQ(OpenPool{anywhere()}.provider_info().device, 0);
    gpu->select_device(1);
    gpu->set_current_context(gpu->primary_context());
    EXPECT_EQ(block_at(OpenPool{anywhere()}.alloc(1)).device, 1);
    EXPECT_EQ(OpenPool{"auto" + gpu->spec_suffix()}.provider_info().device, 1);
    EXPECT_EQ(OpenPool{gpu->spec()}.provider_info().device, 0);
    const OwnedProvider provider = create_provider(gpu->provider_name() + gpu->spec_suffix());
    gpu->set_current_context(nullptr);
    EXPECT_EQ((OpenPool{provider.get(), "shareable"}.provider_info().device), 1);
}

TEST_F(Choice, ASuspendIsRefusedWhileNcclMayHoldTheSamePagesForAGraph) {
    const OpenPool pool{gpu->spec()};
    char *block = pool.alloc_painted(mib, 1);
    const int communicator = socket(AF_UNIX, SOCK_DGRAM, 0);
    sockaddr_un name{AF_UNIX};
    (void)std::snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "/tmp/nccl-socket-0-%x",
                        getpid());
    ASSERT_EQ(bind(communicator, reinterpret_cast<sockaddr *>(&name), sizeof name), 0);
    const auto suspend_and_resume = [&] {
        const cistern_status status = cistern_pool_suspend(pool.get(), nullptr);
        return status == CISTERN_OK ? cistern_pool_resume(pool.get(), nullptr) : status;
    };
    EXPECT_FAILS(suspend_and_resume(), CISTERN_BUSY, {"NCCL_GRAPH_REGISTER=0"});
    {
        const VariableScope off{"NCCL_GRAPH_REGISTER", "0"};
        EXPECT_OK(suspend_and_resume());
    }
    close(communicator);
    EXPECT_OK(suspend_and_resume());
    EXPECT_TRUE(holds(block, mib, 1));
}

}  // namespace
}  // namespace cistern::test
