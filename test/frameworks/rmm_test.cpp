// Pools under RMM's own adaptors on the simulated GPU, and under its containers on a real one.
#include <gtest/gtest.h>

#include <cistern/cxx/rmm.hpp>
#include <rmm/device_buffer.hpp>
#include <rmm/mr/failure_callback_resource_adaptor.hpp>
#include <rmm/mr/per_device_resource.hpp>
#include <rmm/mr/statistics_resource_adaptor.hpp>

namespace {

using namespace cistern;

static_assert(cuda::mr::resource_with<RmmResource, cuda::mr::device_accessible>);
static_assert(!cuda::mr::resource_with<RmmResource, cuda::mr::host_accessible>);
static_assert(cuda::mr::resource_with<RmmPinnedResource, cuda::mr::device_accessible,
                                      cuda::mr::host_accessible>);

constexpr size_t mib = size_t{1} << 20;

Pool simulated(const std::string &keys) {
    return Pool{"cuda,driver=" SIMULATED_CUDA "," + keys};
}

cuda::stream_ref as_rmms(const Stream &stream) {
    return static_cast<cudaStream_t>(stream.get());
}

TEST(Rmm, CountsThePoolsBlocksAsItsDeviceResource) {
    const Pool pool = simulated("memory=device");
    const Stream stream{pool};
    const rmm::cuda_device_id device{0};
    rmm::mr::statistics_resource_adaptor counted{RmmResource{pool}};
    rmm::mr::set_per_device_resource(device, counted);
    rmm::device_async_resource_ref current = rmm::mr::get_per_device_resource_ref(device);
    void *block = current.allocate(as_rmms(stream), 1000, 256);
    EXPECT_EQ(cistern_pool_of(block), pool.get());
    EXPECT_EQ(counted.get_bytes_counter().value, 1000);
    current.deallocate(as_rmms(stream), block, 1000, 256);
    EXPECT_EQ(pool.stats().live_blocks, 0U);
    rmm::mr::reset_per_device_resource(device);
}

TEST(Rmm, CallsItsFailureCallbackAtThePoolsLimit) {
    const Pool pool = simulated("limit=64MiB");
    const Stream stream{pool};
    void *spare = pool.allocate(48 * mib);
    const auto spill = [&](size_t /*size*/, void * /*argument*/) {
        return spare != nullptr && cistern_free(std::exchange(spare, nullptr)) == CISTERN_OK;
    };
    rmm::mr::failure_callback_resource_adaptor<> spilling{RmmResource{pool}, spill, nullptr};
    void *block = spilling.allocate(as_rmms(stream), 48 * mib, 256);
    EXPECT_EQ(spare, nullptr);
    EXPECT_THROW((void)spilling.allocate(as_rmms(stream), 48 * mib, 256), rmm::out_of_memory);
    spilling.deallocate(as_rmms(stream), block, 48 * mib, 256);
}

// The simulated GPU runs what is queued only once something waits for it.
TEST(Rmm, GetsPinnedMemoryThatNoEarlierWorkWrites) {
    const Pool pool = simulated("memory=pinned");
    const Stream stream{pool};
    RmmPinnedResource resource{pool};
    rmm::host_device_async_resource_ref pinned{resource};
    const char one = 1;
    for (int round = 0; round < 8; ++round) {
        auto *block = static_cast<char *>(pinned.allocate(as_rmms(stream), mib, 256));
        block[0] = 2;
        stream.synchronize();
        EXPECT_EQ(block[0], 2);
        throw_on_error(cistern_fill_async(block, &one, 1, mib, stream.get()));
        pinned.deallocate(as_rmms(stream), block, mib, 256);
    }
    EXPECT_THROW(RmmPinnedResource{simulated("memory=device")}, std::invalid_argument);
    EXPECT_THROW(RmmResource{Pool{"os"}}, std::invalid_argument);
}

TEST(Rmm, KeepsABufferOnARealGpu) {
    cistern_pool *opened = nullptr;
    if (cistern_pool_open("cuda:0", &opened) != CISTERN_OK) GTEST_SKIP() << cistern_last_error();
    const Pool pool{opened};
    cistern_pool_close(opened);
    const Stream stream{pool};
    const std::vector<char> sent(mib, 7);
    std::vector<char> received(mib);
    rmm::device_buffer buffer{sent.data(), mib, as_rmms(stream), RmmResource{pool}};
    buffer.resize(4 * mib, as_rmms(stream));
    stream.synchronize();
    throw_on_error(cistern_copy(received.data(), buffer.data(), mib));
    EXPECT_TRUE(sent == received);
    EXPECT_EQ(pool.stats().live_blocks, 1U);
}

}  // namespace
