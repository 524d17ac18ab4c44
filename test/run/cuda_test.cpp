// What a CUDA program may count on, with its memory in pools.
#include <dlfcn.h>

#include <cstring>
#include <random>
#include <thread>

#include "test/run/fixture.hpp"
#include "test/support/modules.hpp"

namespace cistern::test {
namespace {

class EitherBacking : public Unchanged, public testing::WithParamInterface<const char *> {};

std::string name_of(const testing::TestParamInfo<const char *> &each) {
    return std::array{"Pages", "Plain", "Guarded"}.at(each.index);
}

INSTANTIATE_TEST_SUITE_P(Run, EitherBacking,
                         testing::Values("backing=auto", "backing=native", "debug=on"), name_of);

template <typename Value>
Value attribute(unsigned which, Address address) {
    Value value{};
    must(cuPointerGetAttribute(&value, static_cast<PointerAttribute>(which), address));
    return value;
}

template <typename Function>
Function *found_by(decltype(&cuGetProcAddress_v2) look_up, const char *name, int version,
                   uint64_t flags = 0) {
    void *function = nullptr;
    must(look_up(name, &function, version, flags, nullptr));
    return reinterpret_cast<Function *>(function);
}

TEST_F(Unchanged, IsPooledHoweverItFindsTheDriver) {
    if (!is_under_run()) {
        EXPECT_TRUE(contains(read("trace.csv"), ",1000,"));
        return;
    }
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    auto *look_up =
        reinterpret_cast<decltype(&cuGetProcAddress_v2)>(dlsym(library, "cuGetProcAddress_v2"));
    look_up = found_by<decltype(cuGetProcAddress_v2)>(look_up, "cuGetProcAddress", 12000);
    using Allocate = decltype(cuMemAlloc_v2);
    for (Allocate *way :
         {&cuMemAlloc_v2, reinterpret_cast<Allocate *>(dlsym(library, "cuMemAlloc_v2")),
          reinterpret_cast<Allocate *>(dlsym(RTLD_DEFAULT, "cuMemAlloc_v2")),
          found_by<Allocate>(look_up, "cuMemAlloc", 3020),
          found_by<Allocate>(look_up, "cuMemAlloc", 13000, 2)}) {
        Address address = 0;
        must(way(&address, 1000));
        EXPECT_TRUE(is_pooled(address));
        EXPECT_EQ(address % 512, 0U);
        must(found_by<decltype(cuMemFree_v2)>(look_up, "cuMemFree", 13000)(address));
        EXPECT_FALSE(is_pooled(address));
    }
    EXPECT_EQ(found_by<decltype(cuMemFreeAsync)>(look_up, "cuMemFreeAsync", 13000, 2),
              &cuMemFreeAsync_ptsz);
    EXPECT_EQ(found_by<decltype(cuMemFreeAsync)>(look_up, "cuMemFreeAsync", 13000),
              &cuMemFreeAsync);
    // An earlier generation, and one that is yet to come.
    EXPECT_NE(found_by<Allocate>(look_up, "cuMemAlloc", 2000), &cuMemAlloc_v2);
    EXPECT_NE(found_by<Allocate>(look_up, "cuMemAlloc", 99000), &cuMemAlloc_v2);
    EXPECT_EQ(dlsym(library, "cuLaunchKernel"), nullptr);
    EXPECT_NE(dlerror(), nullptr);
}

TEST_F(Unchanged, LetsUcxPatchTheDriverItself) {
    if (!is_under_run()) return;
    void *watcher = dlopen(built_library("simulated/libucm_watcher.so").c_str(), RTLD_NOW);
    ASSERT_NE(watcher, nullptr);
    const auto found = [&] {
        void *address = nullptr;
        reinterpret_cast<void (*)(const char *, void **)>(dlsym(watcher, "find_to_patch"))(
            "cuMemFree_v2", &address);
        return address;
    };
    auto *original_of =
        reinterpret_cast<void *(*)(void *)>(dlsym(RTLD_DEFAULT, "cistern_run_original"));
    auto *hook = reinterpret_cast<void *>(&cuMemFree_v2);
    EXPECT_NE(found(), hook);
    EXPECT_EQ(found(), original_of(hook));
    setenv("UCX_MEM_CUDA_HOOK_MODE", "bistro,reloc", 1);
    EXPECT_EQ(found(), hook);
}

TEST_F(Unchanged, SeesNoDriverThatItHasNotLoaded) {
    if (!is_under_run()) return;
    EXPECT_EQ(dlsym(RTLD_DEFAULT, "hipMalloc"), nullptr);
    EXPECT_NE(dlerror(), nullptr);
    // To the program, the next dlsym is the preloaded one; to that, it would be the C library's.
    EXPECT_EQ(dlsym(RTLD_NEXT, "cistern_run_original"),
              dlsym(RTLD_DEFAULT, "cistern_run_original"));
    EXPECT_EQ(dlerror(), nullptr);
    Dl_info place{};
    dladdr(reinterpret_cast<void *>(&cuMemAlloc_v2), &place);
    EXPECT_TRUE(contains(place.dli_fname, "libcuda.so"));
}

TEST_P(EitherBacking, ReusesMemoryAndWaitsInEachFree) {
    if (!is_under_run(GetParam())) return;
    unsigned char *host = nullptr;
    must(cuMemHostAlloc(reinterpret_cast<void **>(&host), mib, 0));
    EXPECT_TRUE(is_pooled(to_address(host)));
    for (unsigned char round = 1; round <= 50; ++round) {
        const Address block = allocate(mib);
        must(cuMemsetD8Async(block, round, mib, stream));
        must(cuMemcpyAsync(to_address(host), block, mib, stream));
        must(cuMemFree_v2(block));
        EXPECT_EQ(host[mib - 1], round);
    }
    const bool delays_reuse = std::strstr(GetParam(), "debug") != nullptr;
    EXPECT_TRUE(delays_reuse || driver.calls("cuMemCreate") + driver.calls("cuMemAlloc_v2") == 1);
    must(cuMemsetD8Async(to_address(host), 0, mib, stream));
    must(cuMemFreeHost(host));
    EXPECT_EQ(driver.pending_work(), 0U);
}

TEST_P(EitherBacking, SeesEachBlockAsAnAllocation) {
    if (!is_under_run(GetParam())) return;
    const Address first = allocate(1000);
    for (const size_t size : {size_t{1000}, 30 * mib + 1}) {
        const Address block = allocate(size);
        Address base = 0;
        size_t range = 0;
        must(cuMemGetAddressRange_v2(&base, &range, block + size - 1));
        EXPECT_EQ(std::pair(base, range), std::pair(block, size));
        EXPECT_EQ(attribute<Address>(11, block + 5), block);
        EXPECT_EQ(attribute<size_t>(12, block + 5), size);
        EXPECT_EQ(attribute<MemoryType>(2, block), MemoryType::device);
        EXPECT_EQ(cuMemFree_v2(block + 512), Status::invalid_value);
        EXPECT_EQ(cuMemFreeHost(to_pointer(block)), Status::invalid_value);
        must(cuMemFree_v2(block));
        EXPECT_EQ(cuMemFree_v2(block), Status::invalid_value);
        EXPECT_NE(cuMemGetAddressRange_v2(&base, &range, block), Status::success);
    }
    EXPECT_TRUE(is_pooled(first));
}

TEST_F(Unchanged, SeesNoPagesBehindItsBlocks) {
    if (!is_under_run()) return;
    const Address block = allocate(5 * mib);
    const auto id = attribute<uint64_t>(7, block);
    PageHandle page = 0;
    EXPECT_EQ(attribute<Context>(1, block), context);
    EXPECT_TRUE(attribute<bool>(10, block));
    EXPECT_EQ(attribute<uint64_t>(7, block + 4 * mib), id);
    EXPECT_EQ(cuMemRetainAllocationHandle(&page, to_pointer(block)), Status::invalid_value);
    must(cuMemFree_v2(block));
    ASSERT_EQ(allocate(5 * mib), block);
    EXPECT_NE(attribute<uint64_t>(7, block), id);
    size_t pitch = 0;
    Address rows = 0;
    must(cuMemAllocPitch_v2(&rows, &pitch, 1000, 3, 4));
    EXPECT_EQ(std::pair(pitch, attribute<size_t>(12, rows)), std::pair(size_t{1024}, size_t{3072}));
}

TEST_F(Unchanged, KeepsThePagesThatANetworkCardMayKnow) {
    if (!is_under_run()) return;
    const Address block = allocate(5 * mib);
    const unsigned on = 1;
    must(cuPointerSetAttribute(&on, static_cast<PointerAttribute>(6), block));
    EXPECT_TRUE(attribute<bool>(6, block));
    must(cuMemFree_v2(block));
    cistern_pool_trim(cistern_pool_of(to_pointer(block)), 0);
    EXPECT_TRUE(driver.reaches(0, to_pointer(block + 5 * mib - 1)));
    must(cuDevicePrimaryCtxReset_v2(0));
    EXPECT_EQ(driver.resources().bytes, 0U);
}

TEST_P(EitherBacking, SharesABlockWithAnotherProcess) {
    if (!is_under_run(GetParam())) return;
    constexpr size_t size = 3 * mib;
    IpcHandle handle{};
    if (const char *file = std::getenv("HANDLE_FILE")) {
        std::ifstream{file}.read(reinterpret_cast<char *>(&handle), sizeof handle);
        Address opened = 0;
        must(cuIpcOpenMemHandle_v2(&opened, handle, 1));
        EXPECT_EQ(byte_at(opened), 7);
        must(cuMemsetD8Async(opened, 9, size, stream));
        must(cuStreamSynchronize(stream));
        return must(cuIpcCloseMemHandle(opened));
    }
    const Address neighbour = allocate(size);
    const Address block = allocate(size);
    must(cuMemsetD8Async(neighbour, 1, size, stream));
    must(cuMemsetD8Async(block, 7, size, stream));
    must(cuStreamSynchronize(stream));
    must(cuIpcGetMemHandle(&handle, block));
    write("handle", {reinterpret_cast<char *>(&handle), sizeof handle});
    set_variable("HANDLE_FILE", folder_ / "handle");
    const Outcome importer = run_again({});
    EXPECT_EQ(importer.exit_code, 0) << importer.output << importer.errors;
    EXPECT_EQ(std::pair(byte_at(block + size - 1), byte_at(neighbour + size - 1)), std::pair(9, 1));
}

TEST_P(EitherBacking, FreesInACaptureAndOnAStream) {
    if (!is_under_run(GetParam())) return;
    Stream other = nullptr;
    must(cuStreamCreate(&other, stream_non_blocking));
    const Address old = allocate(mib);
    must(cuMemsetD8Async(old, 1, mib, other));
    must(cuStreamBeginCapture_v2(stream, CaptureMode::relaxed));
    must(cuMemFree_v2(old));
    EXPECT_EQ(driver.pending_work(), 0U);
    Graph graph = nullptr;
    must(cuStreamEndCapture(stream, &graph));

    const Address pending = allocate(mib);
    must(cuMemsetD8Async(pending, 1, mib, other));
    must(cuMemFreeAsync(pending, other));
    const Address next = allocate(mib);
    must(cuMemsetD8Async(next, 2, mib, stream));
    must(cuStreamSynchronize(stream));
    driver.run_all();
    EXPECT_EQ(byte_at(next), 2);
}

TEST_F(Unchanged, WaitsInAFreeForThePeersThatItHasLetIn) {
    if (!is_under_run()) return;
    const Address block = allocate(mib);
    Context peer = nullptr;
    Stream peers_stream = nullptr;
    must(cuDevicePrimaryCtxRetain(&peer, 1));
    must(cuCtxSetCurrent(peer));
    must(cuCtxEnablePeerAccess(context, 0));
    must(cuStreamCreate(&peers_stream, stream_non_blocking));
    EXPECT_TRUE(driver.reaches(1, to_pointer(block)));
    must(cuMemsetD8Async(allocate(mib), 1, mib, peers_stream));
    must(cuCtxSetCurrent(context));
    must(cuMemFree_v2(block));
    EXPECT_EQ(driver.pending_work(), 0U);
}

TEST_P(EitherBacking, SeesTheCapAsTheDevice) {
    if (!is_under_run(GetParam() + std::string{",limit=25%"}, {.capacity_bytes = 256 * mib})) {
        EXPECT_TRUE(contains(outcome.errors, "the limit of 64.0 MiB"));
        return;
    }
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    must(cuDeviceTotalMem_v2(&total_bytes, 0));
    EXPECT_EQ(total_bytes, 64 * mib);
    must(cuMemFree_v2(allocate(50 * mib)));
    allocate(24 * mib);
    must(cuMemGetInfo_v2(&free_bytes, &total_bytes));
    EXPECT_EQ(total_bytes, 64 * mib);
    EXPECT_TRUE(free_bytes >= 36 * mib && free_bytes <= 40 * mib) << free_bytes;
    Address refused = 0;
    EXPECT_EQ(cuMemAlloc_v2(&refused, 41 * mib), Status::out_of_memory);
    allocate(36 * mib);
}

TEST_F(Unchanged, GetsIdleMemoryBackForWhatNoPoolGives) {
    if (!is_under_run("", {.capacity_bytes = 256 * mib})) return;
    must(cuMemFree_v2(allocate(200 * mib)));
    size_t free_bytes = 0;
    must(cuMemGetInfo_v2(&free_bytes, nullptr));
    EXPECT_EQ(free_bytes, 256 * mib);
    const PageProperties properties{.type = allocation_pinned, .location = {location_device, 0}};
    PageHandle page = 0;
    must(cuMemCreate(&page, 200 * mib, &properties, 0));
    Address managed = 0;
    must(cuMemAllocManaged(&managed, mib, attach_global));
    EXPECT_FALSE(is_pooled(managed));
    must(cuMemFree_v2(managed));
    EXPECT_EQ(driver.resources().allocations, 0U);
}

TEST_P(EitherBacking, CanHaveWhatItIsToldIsFree) {
    if (!is_under_run(GetParam(), {.capacity_bytes = 256 * mib})) return;
    std::vector<Address> blocks(30);
    for (Address &block : blocks) block = allocate(4 * mib);
    for (size_t index = 0; index < blocks.size(); index += 2) must(cuMemFree_v2(blocks[index]));
    size_t free_bytes = 0;
    must(cuMemGetInfo_v2(&free_bytes, nullptr));
    EXPECT_GE(free_bytes, 64 * mib);
    allocate(free_bytes - 4 * mib);
}

TEST_F(Unchanged, FreesAndGetsRoomInACaptureOnAFullDevice) {
    if (!is_under_run("", {.capacity_bytes = 256 * mib})) return;
    const Address all = allocate(256 * mib);
    must(cuStreamBeginCapture_v2(stream, CaptureMode::relaxed));
    must(cuMemFree_v2(all));
    const PageProperties properties{.type = allocation_pinned, .location = {location_device, 0}};
    PageHandle page = 0;
    must(cuMemCreate(&page, 200 * mib, &properties, 0));
    Graph graph = nullptr;
    must(cuStreamEndCapture(stream, &graph));
}

TEST_F(Unchanged, GivesIdleMemoryBackWhenAnotherProgramHasNone) {
    if (!is_under_run("", {.capacity_bytes = 256 * mib})) return;
    Address refused = 0;
    if (std::getenv("IS_OTHER") != nullptr) {
        EXPECT_EQ(cuMemAlloc_v2(&refused, 300 * mib), Status::out_of_memory);
        return;
    }
    must(cuMemFree_v2(allocate(200 * mib)));
    EXPECT_GE(driver.resources().bytes, 200 * mib);
    set_variable("IS_OTHER", "1");
    EXPECT_EQ(run_again({}).exit_code, 0);
    EXPECT_EQ(driver.resources().bytes, 0U);
}

TEST_P(EitherBacking, LosesItsMemoryWithItsContext) {
    if (!is_under_run(GetParam())) return;
    const auto expect_freed_by = [&](auto end) {
        const Address block = allocate(3 * mib);
        void *host = nullptr;
        must(cuMemHostAlloc(&host, mib, 0));
        must(cuMemsetD8Async(block, 1, mib, nullptr));
        must(end());
        EXPECT_FALSE(is_pooled(block));
        EXPECT_EQ(driver.resources().bytes, 0U);
    };
    Context own = nullptr;
    must(cuCtxCreate_v2(&own, 0, 1));
    expect_freed_by([&] { return cuCtxDestroy_v2(own); });
    must(cuCtxCreate_v2(&own, 0, 1));
    expect_freed_by([&] { return cuCtxDetach(own); });
    has_released = true;
    expect_freed_by([] { return cuDevicePrimaryCtxRelease_v2(0); });
    for (int round = 0; round < 2; ++round) {
        must(cuDevicePrimaryCtxRetain(&context, 0));
        must(cuCtxSetCurrent(context));
        expect_freed_by([] { return cuDevicePrimaryCtxReset_v2(0); });
    }
}

TEST_F(Unchanged, KeepsLittleIdleOnPlainAllocations) {
    if (!is_under_run("backing=native")) return;
    for (size_t size = mib; size < 400 * mib; size += size / 10) must(cuMemFree_v2(allocate(size)));
    EXPECT_LE(driver.resources().bytes, 500 * mib);
}

TEST_F(Unchanged, KeepsLittleOfTheHostPinnedAndIdle) {
    if (!is_under_run("", {.capacity_bytes = size_t{1} << 40})) return;
    void *kept = nullptr;
    must(cuMemHostAlloc(&kept, mib, 0));
    cistern_pool *pool = cistern_pool_of(kept);
    cistern_provider_info host{sizeof host};
    ASSERT_EQ(cistern_provider_describe(cistern_pool_provider(pool), &host), CISTERN_OK);
    void *block = nullptr;
    must(cuMemHostAlloc(&block, std::max(host.total_bytes / 16, 65 * mib), 0));
    must(cuMemFreeHost(block));
    EXPECT_LE(cistern_pool_held_bytes(pool), 2 * mib);
}

TEST_F(Unchanged, IsToldOfASecondFreeInTheDebugMode) {
    if (!is_under_run("debug=on")) {
        EXPECT_TRUE(contains(outcome.errors, "second free of the 1000-byte block"));
        return;
    }
    const Address block = allocate(1000);
    must(cuMemFree_v2(block));
    EXPECT_EQ(cuMemFree_v2(block), Status::invalid_value);
}

TEST_F(Unchanged, MayHavePoolsOfItsOwnOrShareRuns) {
    if (!is_under_run("limit=64MiB")) return;
    const Address block = allocate(mib);
    cistern_pool *own = nullptr;
    cistern_pool *shared = nullptr;
    void *large = nullptr;
    ASSERT_EQ(cistern_pool_open("cuda:0,backing=native", &own), CISTERN_OK);
    EXPECT_EQ(cistern_alloc(own, 100 * mib, 0, &large), CISTERN_OUT_OF_MEMORY);
    ASSERT_EQ(cistern_pool_open("cuda:0,limit=1GiB", &own), CISTERN_OK);
    EXPECT_EQ(cistern_alloc(own, 100 * mib, 0, &large), CISTERN_OK);
    ASSERT_EQ(cistern_pool_open("cuda:0,name=run0,shareable,limit=64MiB", &shared), CISTERN_OK);
    EXPECT_EQ(cistern_pool_of(to_pointer(block)), shared);
}

TEST_P(EitherBacking, KeepsThreadsBlocksApart) {
    if (!is_under_run(GetParam())) return;
    const auto work = [&](unsigned char seed) {
        std::mt19937 random{seed};
        must(cuCtxSetCurrent(context));
        std::array<Address, 8> blocks{};
        for (int round = 0; round < 100; ++round) {
            Address &block = blocks.at(random() % blocks.size());
            EXPECT_TRUE(block == 0 || byte_at(block) == seed);
            if (block != 0) must(cuMemFree_v2(block));
            block = allocate(1 + random() % (size_t{1} << (random() % 22)));
            must(cuMemsetD8Async(block, seed, 1, stream));
        }
    };
    const std::array threads{std::jthread{work, 1}, std::jthread{work, 2}, std::jthread{work, 3}};
}

}  // namespace
}  // namespace cistern::test
