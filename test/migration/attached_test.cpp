// What is attached to a block follows it, or else the block stays.
#include <cistern/cistern.hpp>

#include "test/migration/cargo.hpp"
#include "test/support/gpu_pool.hpp"

namespace cistern::test {
namespace {

class Attached : public testing::TestWithParam<Backend> {
protected:
    void SetUp() override {
        if (gpu == nullptr) GTEST_SKIP() << "this machine has no such GPU";
        device.emplace(gpu->spec());
    }

    void TearDown() override {
        device.reset();
        if (gpu != nullptr) expect_driver_left_clean(*gpu);
    }

    static bool is_registered(const void *ptr) {
        auto info = sized<cistern_pointer_info>();
        require(cistern_classify(ptr, &info));
        return info.kind == CISTERN_MEMORY_PINNED;
    }

    const std::unique_ptr<Gpu> gpu = open_gpu(GetParam());
    std::optional<OpenPool> device;
    const OpenPool host{"os,debug=off"};
    const Folder folder;
    const std::string path = folder / "checkpoint";
};

TEST_P(Attached, AnArrayKeepsItsBlocksFromEverythingButItsRelease) {
    const OpenPool other{"os"};
    {
        const auto array =
            Array<uint8_t, 1>::mirrored(Pool{device->get()}, {mib}, Pool{host.get()});
        array.fill(7);
        for (void *block : {array.data(), array.host_view().data()}) {
            cistern_pool *pool = block_at(block).pool;
            EXPECT_FAILS(cistern_pool_migrate(pool, other.get(), nullptr, nullptr), CISTERN_BUSY,
                         {"arrays"});
            EXPECT_FAILS(cistern_pool_reset(pool), CISTERN_BUSY, {"arrays"});
            EXPECT_FAILS(cistern_free(block), CISTERN_BUSY, {"release the array"});
            EXPECT_FAILS(cistern_realloc(other.get(), 2 * mib, 0, &block), CISTERN_BUSY, {"array"});
        }
        EXPECT_EQ(other.stats().live_blocks, 0U);
        EXPECT_TRUE(holds(array.data(), mib, 7));
    }
    EXPECT_EQ(device->stats().live_blocks + host.stats().live_blocks, 0U);
    EXPECT_OK(cistern_pool_migrate(device->get(), other.get(), nullptr, nullptr));
}

TEST_P(Attached, ASaveHasTheNewerSideOfAMirroredArray) {
    const auto array = Array<uint8_t, 1>::mirrored(Pool{device->get()}, {mib});
    array.fill(1);
    array.sync(Side::host);
    std::memset(array.host_view().data(), 2, mib);
    array.modify(Side::host);
    require(cistern_pool_save(device->get(), path.c_str(), nullptr));
    EXPECT_TRUE(holds(relocated(loaded(host, path), array.data()), mib, 2));
    // The mark was for this change too.
    std::memset(array.host_view().data(), 3, mib);
    array.sync(Side::device);
    EXPECT_TRUE(holds(array.data(), mib, 3));
}

TEST_P(Attached, ARegistrationEndsWithItsBlock) {
    const std::function<cistern_status(void *)> endings[]{
        cistern_free, [](void *block) { return cistern_free_async(block, nullptr); },
        [&](void *) { return cistern_pool_reset(host.get()); }};
    for (const auto &end : endings) {
        char *block = host.alloc(8 * mib, 64 * kib);
        require(cistern_host_register(device->get(), block, mib));
        require(cistern_host_register(device->get(), block + 2 * mib, mib));
        ASSERT_OK(end(block));
        EXPECT_FAILS(cistern_host_unregister(block), CISTERN_UNKNOWN_POINTER);
        EXPECT_FAILS(cistern_host_unregister(block + 2 * mib), CISTERN_UNKNOWN_POINTER);
    }
}

TEST_P(Attached, ARegisteredArrayWaitsForItsStream) {
    const Stream stream{Pool{device->get()}};
    const Array<uint8_t, 1> source{Pool{device->get()}, mib};
    source.fill(1);
    const Array<uint8_t, 1> array{Pool{host.get()}, mib};
    require(cistern_host_register(device->get(), array.data(), mib));
    const auto stall = gpu->stall(stream.get(), std::chrono::milliseconds{100});
    deep_copy_async(array, source, stream);
    array.sync(Side::host, stream);
    EXPECT_EQ(array.view()(mib - 1), 1);
}

TEST_P(Attached, AnArrayThatBacksAPoolIsNotReleasedUnderIt) {
    auto shape = sized<cistern_shape>();
    shape.element_bytes = 4 * mib;
    shape.alignment = 64 * kib;
    cistern_array *array = nullptr;
    require(cistern_array_create(host.get(), &shape, &array));
    auto info = sized<cistern_array_info>();
    require(cistern_array_describe(array, &info));
    {
        const OpenPool inner{"fixed,size=4MiB,address=" + std::to_string(address_of(info.host))};
        char *block = inner.alloc(mib);
        EXPECT_FAILS(cistern_array_release(array), CISTERN_BUSY, {"another pool"});
        EXPECT_TRUE(is_live(block));
    }
    EXPECT_OK(cistern_array_release(array));
}

TEST_P(Attached, ASaveWaitsForCopiesIntoRegisteredBlocks) {
    void *stream = gpu->create_stream();
    char *block = host.alloc(mib, 64 * kib);
    const char *source = device->alloc_painted(mib, 2);
    require(cistern_host_register(device->get(), block, mib));
    const auto stall = gpu->stall(stream, std::chrono::milliseconds{100});
    require(cistern_copy_async(block, source, mib, stream));
    const Folder place;
    require(cistern_pool_save(host.get(), (place / "saved").c_str(), nullptr));
    EXPECT_TRUE(holds(block, mib, 2));
    require(cistern_free(block));
    gpu->destroy_stream(stream);
}

TEST_P(Attached, AnArrayIsNotReleasedUnderAPoolAnywhereInIt) {
    cistern_shape shape{sizeof shape, 1};
    shape.rank = 1;
    shape.extents[0] = mib;
    cistern_array *array = nullptr;
    require(cistern_array_create(host.get(), &shape, &array));
    auto info = sized<cistern_array_info>();
    require(cistern_array_describe(array, &info));
    {
        const OpenPool inner{"fixed,size=256KiB,address=" +
                             std::to_string(address_of(info.host) + 512 * kib)};
        inner.alloc(100);
        EXPECT_FAILS(cistern_array_release(array), CISTERN_BUSY, {"another pool"});
    }
    EXPECT_OK(cistern_array_release(array));
}

TEST_P(Attached, ARegisteredBlockIsFreedInStreamOrder) {
    void *stream = gpu->create_stream();
    char *block = host.alloc(mib, 64 * kib);
    char *target = device->alloc(mib);
    paint(block, mib, 1);
    require(cistern_host_register(device->get(), block, mib));
    const auto stall = gpu->stall(stream, std::chrono::milliseconds{100});
    require(cistern_copy_async(target, block, mib, stream));
    require(cistern_free_async(block, stream));
    EXPECT_TRUE(stall->released());
    paint(host.alloc(mib, 64 * kib), mib, 2);
    gpu->synchronize(stream);
    EXPECT_TRUE(holds(target, mib, 1));
    gpu->destroy_stream(stream);
}

TEST_P(Attached, ARegistrationOutlivesARefusedFreeAndFollowsARealloc) {
    const OpenPool direct{"os,pool=direct,debug=off"};
    void *block = direct.alloc(mib, 64 * kib);
    require(cistern_host_register(device->get(), block, mib));
    require(cistern_region_pin(block, 1));
    EXPECT_FAILS(cistern_free(block), CISTERN_BUSY, {"pinned"});
    EXPECT_TRUE(is_registered(block));
    require(cistern_region_unpin(block, 1));
    ASSERT_OK(cistern_realloc(host.get(), 4 * mib, 64 * kib, &block));
    EXPECT_TRUE(is_registered(static_cast<char *>(block) + mib - 1));
    EXPECT_FALSE(is_registered(static_cast<char *>(block) + mib));
    EXPECT_OK(cistern_host_unregister(block));
}

TEST_P(Attached, AGraphHoldsOffAMigrationAndItsFreedBlockASave) {
    if (!gpu->traits().capture) GTEST_SKIP() << "this vendor has no captures";
    void *stream = gpu->create_stream();
    for (const bool is_bracketed : {true, false}) {
        char *input = device->alloc_painted(mib, 3);
        char *output = device->alloc(mib);
        cistern_capture *capture = nullptr;
        if (is_bracketed) require(cistern_capture_begin(device->get(), stream, &capture));
        gpu->begin_capture(stream);
        gpu->queue_copy(output, input, mib, stream);
        require(cistern_record_stream(input, stream));
        auto graph = gpu->end_graph(stream);
        if (is_bracketed) require(cistern_capture_end(capture));
        EXPECT_FAILS(cistern_pool_migrate(device->get(), host.get(), nullptr, nullptr),
                     CISTERN_BUSY, {"graph"});
        EXPECT_OK(cistern_pool_save(device->get(), path.c_str(), nullptr));
        require(cistern_free(input));
        EXPECT_FAILS(cistern_pool_save(device->get(), path.c_str(), nullptr), CISTERN_BUSY,
                     {"graph"});
        graph->launch(stream);
        gpu->synchronize(stream);
        graph.reset();
        cistern_capture_release(capture);
        EXPECT_TRUE(holds(relocated(migrated(*device, host), output), mib, 3));
    }
    gpu->destroy_stream(stream);
}

INSTANTIATE_TEST_SUITE_P(, Attached,
                         testing::Values(Backend::simulated_cuda, Backend::simulated_hip7,
                                         Backend::simulated_level_zero, Backend::real_cuda),
                         [](const auto &backend) { return info_of(backend.param).name; });

}  // namespace
}  // namespace cistern::test
