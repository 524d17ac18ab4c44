// Thrust, CCCL's memory resources and mdspan, on a real GPU.
#define LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE
#include <gtest/gtest.h>
#include <thrust/device_vector.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>

#include <cistern/cistern.hpp>
#include <cistern/cxx/cccl.hpp>
#include <cistern/cxx/thrust.hpp>
#include <cuda/std/mdspan>

namespace {

using namespace cistern;
using Extents = cuda::std::dextents<int, 2>;

static_assert(cuda::mr::resource_with<CcclResource, cuda::mr::device_accessible>);

TEST(Mdspan, SeesTheSameElements) {
    int cells[6]{};
    const View rows{cells, 2, 3};
    const View<int, 2, Layout::column_major> columns{cells, 2, 3};
    const cuda::std::mdspan<int, Extents> right = rows;
    const cuda::std::mdspan<const int, Extents, cuda::std::layout_left> left = columns;
    EXPECT_EQ(&right(1, 1), &rows(1, 1));
    EXPECT_EQ(&left(1, 1), &columns(1, 1));
    EXPECT_EQ(left.extent(1), 3);
}

class OnGpu : public testing::Test {
    void SetUp() override {
        try {
            pool.emplace("cuda:0,limit=1GiB");
        } catch (const RuntimeError &error) {
            GTEST_SKIP() << error.what();
        }
    }

protected:
    std::optional<Pool> pool;
};

TEST_F(OnGpu, ThrustSortsInThePoolsMemoryAndRecoversFromItsLimit) {
    using Vector = thrust::device_vector<int, ThrustAllocator<int>>;
    constexpr int count = 10'000'000;
    EXPECT_THROW(Vector(size_t{1} << 30, ThrustAllocator<int>{*pool}), std::bad_alloc);
    {
        Vector keys(count, ThrustAllocator<int>{*pool});
        thrust::sequence(keys.begin(), keys.end(), count, -1);
        const Stream stream{*pool};
        const auto policy = thrust::cuda::par(ThrustAllocator<char>{*pool, stream.get()})
                                .on(static_cast<cudaStream_t>(stream.get()));
        thrust::sort(policy, keys.begin(), keys.end());
        EXPECT_TRUE(thrust::is_sorted(keys.begin(), keys.end()));
        EXPECT_EQ(keys.front(), 1);
        EXPECT_GE(pool->stats().peak_held_bytes, 2 * count * sizeof(int));
    }
    EXPECT_EQ(pool->stats().live_blocks, 0U);
}

TEST_F(OnGpu, ServesAsACcclResource) {
    CcclResource resource{*pool};
    cuda::mr::resource_ref<cuda::mr::device_accessible> erased{resource};
    const cuda::stream_ref stream{cudaStreamPerThread};
    void *block = resource.allocate(stream, 1000, 512);
    EXPECT_EQ(cudaMemsetAsync(block, 0, 1000, stream.get()), cudaSuccess);
    resource.deallocate(stream, block, 1000, 512);
    EXPECT_TRUE(erased == erased);
    EXPECT_EQ(pool->stats().live_blocks, 0U);
}

}  // namespace
