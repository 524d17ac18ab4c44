// cistern ps, suspend and resume, on a program that is at work.
#include <spawn.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "test/run/fixture.hpp"

namespace cistern::test {
namespace {

class Suspend : public Unchanged {
protected:
    [[nodiscard]] std::string own_row() const {
        std::istringstream rows{run({"cistern", "ps"}).output};
        for (std::string row; std::getline(rows, row);) {
            if ((" " + row).find(" " + std::to_string(getpid()) + "  ") != std::string::npos)
                return row;
        }
        return "";
    }

    void expect_refused(const std::string &cause, const std::string &option = "--") {
        const Outcome refusal = ask("suspend", option);
        EXPECT_EQ(refusal.exit_code, 1);
        EXPECT_TRUE(contains(refusal.errors, cause));
        EXPECT_TRUE(contains(own_row(), "running"));
    }
};

TEST_F(Suspend, FreesTheDeviceAndHoldsWorkBackUntilTheResume) {
    if (!is_under_run("limit=1GiB")) return;
    const Address kept = allocate(20 * mib);
    must(cuMemsetD8Async(kept, 5, 20 * mib, stream));
    EXPECT_TRUE(contains(
        own_row(), "running     cuda:0 device          20.0 MiB   20.0 MiB   20.0 MiB    1.0 GiB"));
    cistern_pool *pool = cistern_pool_of(to_pointer(kept));
    std::atomic<size_t> rounds{0};
    const std::jthread program{[&](const std::stop_token &stop) {
        must(cuCtxSetCurrent(context));
        for (; !stop.stop_requested(); ++rounds) {
            const Address block = allocate(3 * mib);
            must(cuMemcpyAsync(block, kept + rounds % mib, 1, stream));
            EXPECT_EQ(byte_at(block), 5);
            must(cuMemFree_v2(block));
        }
    }};
    const std::jthread library{[&](const std::stop_token &stop) {
        for (void *block = nullptr; !stop.stop_requested(); cistern_free(block)) {
            EXPECT_EQ(cistern_alloc(pool, mib, 0, &block), CISTERN_OK);
            EXPECT_EQ(cistern_fill(block, "a", 1, 1), CISTERN_OK);
        }
    }};
    for (int round = 0; round < 3; ++round) {
        EXPECT_TRUE(contains(ask("suspend").output, "is suspended"));
        EXPECT_EQ(ask("suspend").exit_code, 0);
        const size_t before = rounds;
        EXPECT_TRUE(contains(own_row(), "suspended"));
        EXPECT_EQ(driver.resources().pages, 0U);
        EXPECT_LE(rounds, before + 1);
        ASSERT_EQ(ask("resume").exit_code, 0);
        while (rounds < before + 3) std::this_thread::yield();
    }
    EXPECT_EQ(ask("resume").exit_code, 0);
}

TEST_F(Suspend, StaysSoWhileTheDeviceIsFull) {
    if (!is_under_run()) return;
    const Address block = allocate(mib);
    must(cuMemsetD8Async(block, 5, mib, stream));
    EXPECT_EQ(ask("suspend").exit_code, 0);
    driver.fail_call(1, simulated::Failure::unknown, "cuMemCreate");
    EXPECT_TRUE(contains(ask("resume").errors, "cuMemCreate"));
    EXPECT_TRUE(contains(own_row(), "suspended"));
    ASSERT_EQ(ask("resume").exit_code, 0);
    EXPECT_EQ(byte_at(block), 5);
}

TEST_F(Suspend, TakesAnotherProgramsIdleMemoryToResume) {
    if (!is_under_run()) return;
    if (std::getenv("IS_OTHER") != nullptr) {
        const Address block = allocate(mib);
        must(cuMemsetD8Async(block, 5, mib, stream));
        EXPECT_EQ(ask("suspend").exit_code, 0);
        driver.fail_call(1, simulated::Failure::out_of_memory, "cuMemCreate");
        ASSERT_EQ(ask("resume").exit_code, 0);
        EXPECT_EQ(byte_at(block), 5);
        return;
    }
    must(cuMemFree_v2(allocate(200 * mib)));
    EXPECT_GE(driver.resources().bytes, 200 * mib);
    set_variable("IS_OTHER", "1");
    const Outcome other = run_again({});
    EXPECT_EQ(other.exit_code, 0) << other.output << other.errors;
    EXPECT_EQ(driver.resources().bytes, 0U);
}

TEST_F(Suspend, IsRefusedWhileAnIpcHandleMayYetBeOpened) {
    if (!is_under_run()) return;
    const Address block = allocate(mib);
    IpcHandle handle{};
    must(cuIpcGetMemHandle(&handle, block));
    expect_refused("IPC handle");
    must(cuMemFree_v2(block));
    EXPECT_EQ(ask("suspend").exit_code, 0);
    EXPECT_EQ(ask("resume").exit_code, 0);
}

TEST_F(Suspend, TellsOfMemoryThatItCannotMove) {
    if (!is_under_run("limit=1GiB")) {
        EXPECT_TRUE(contains(outcome.errors,
                             "limit does not cover what the program takes with cuMemCreate"));
        return;
    }
    const PageProperties properties{.type = allocation_pinned, .location = {location_device, 0}};
    PageHandle page = 0;
    must(cuMemCreate(&page, 2 * mib, &properties, 0));
    expect_refused("what the program takes with cuMemCreate cannot be moved");
    allocate(20 * mib);
    EXPECT_TRUE(contains(ask("suspend").output,
                         "20.0 MiB, but not what the program takes with cuMemCreate"));
    EXPECT_EQ(ask("resume").exit_code, 0);
}

TEST_F(Suspend, IsRefusedUnderMpi) {
    set_variable("PMI_RANK", "0");
    if (!is_under_run()) return;
    allocate(mib);
    expect_refused("an MPI launcher");
}

TEST_F(Suspend, IsRefusedWhereADeviceHasNoPathToAnother) {
    if (!is_under_run("", simulated::no_peers)) return;
    allocate(mib);
    expect_refused("no direct path");
}

TEST_F(Suspend, GivesUpOnACaptureThatStaysOpen) {
    if (!is_under_run()) return;
    allocate(mib);
    must(cuStreamBeginCapture_v2(stream, CaptureMode::global));
    expect_refused("did not end within 1 s", "--timeout=1");
    Graph graph = nullptr;
    must(cuStreamEndCapture(stream, &graph));
}

TEST_F(Suspend, ForgetsACaptureThatWentWithItsContext) {
    if (!is_under_run()) return;
    Context own = nullptr;
    Stream captured = nullptr;
    must(cuCtxCreate_v2(&own, 0, 1));
    must(cuStreamCreate(&captured, stream_non_blocking));
    must(cuStreamBeginCapture_v2(captured, CaptureMode::relaxed));
    must(cuCtxDestroy_v2(own));
    EXPECT_EQ(ask("suspend", "--timeout=5").exit_code, 0);
    EXPECT_EQ(ask("resume").exit_code, 0);
}

TEST_F(Suspend, LeavesTheProgramRunningIfItIsKilled) {
    if (!is_under_run()) return;
    const Address block = allocate(mib);
    uint32_t *flag = nullptr;
    must(cuMemHostAlloc(reinterpret_cast<void **>(&flag), sizeof *flag, 0));
    *flag = 0;
    must(cuStreamWaitValue32_v2(stream, to_address(flag), 1, wait_value_at_least));
    std::array<std::string, 3> words{built_library("../bin/cistern"), "suspend",
                                     std::to_string(getpid())};
    std::array<char *, 4> arguments{words[0].data(), words[1].data(), words[2].data()};
    pid_t asker = 0;
    ASSERT_EQ(posix_spawn(&asker, arguments[0], nullptr, nullptr, arguments.data(), environ), 0);
    while (!contains(own_row(), "suspending")) std::this_thread::yield();
    kill(asker, SIGKILL);
    waitpid(asker, nullptr, 0);
    must(cuMemsetD8Async(block, 5, mib, stream));
    Stream other = nullptr;
    Graph graph = nullptr;
    must(cuStreamCreate(&other, stream_non_blocking));
    must(cuStreamBeginCapture_v2(other, CaptureMode::global));
    must(cuStreamEndCapture(other, &graph));
    std::atomic_ref{ *flag} = 1;
    EXPECT_EQ(byte_at(block), 5);
    EXPECT_EQ(ask("suspend").exit_code, 0);
    EXPECT_EQ(ask("resume").exit_code, 0);
}

TEST_F(Suspend, KnowsNoForkedChild) {
    if (!is_under_run()) return;
    const Address block = allocate(mib);
    const pid_t child = fork();
    if (child == 0)
        _exit(cuMemFree_v2(block) == Status::not_initialized &&
                      contains(ask("suspend").errors, "not one of your programs")
                  ? 0
                  : 1);
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    EXPECT_TRUE(contains(own_row(), "running"));
}

TEST_F(Suspend, IsNotForAnotherUser) {
    if (geteuid() != 0) GTEST_SKIP() << "only root can become another user";
    if (!is_under_run()) return;
    allocate(mib);
    sockaddr_un address{};
    socklen_t size = 0;
    for (int descriptor = 0; std::string_view{address.sun_path + 1}.find("cistern-run") != 0;
         ++descriptor)
        getsockname(descriptor, reinterpret_cast<sockaddr *>(&address), &(size = sizeof address));
    const pid_t child = fork();
    if (child == 0) {
        const int asker = socket(AF_UNIX, SOCK_STREAM, 0);
        if (setuid(65534) != 0 || connect(asker, reinterpret_cast<sockaddr *>(&address), size) != 0)
            _exit(2);
        send(asker, "suspend 9\n", 10, MSG_NOSIGNAL);
        char reply = 0;
        _exit(recv(asker, &reply, 1, 0) > 0 ? 1 : 0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    EXPECT_TRUE(contains(own_row(), "running"));
}

}  // namespace
}  // namespace cistern::test
