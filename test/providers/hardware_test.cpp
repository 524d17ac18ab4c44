// What only a real GPU can show.
#include "test/providers/fixture.hpp"
#include "test/support/gpu_cuda.hpp"

namespace cistern::gpu::cuda {
namespace {

using test::mib;
using test::OpenPool;

// words[i] += i, for every i below count. The driver compiles it, so the build needs no toolkit.
constexpr const char *add_index_ptx = R"(
.version 6.0
.target sm_50
.address_size 64
.visible .entry add_index(.param .u64 words, .param .u32 count)
{
    .reg .pred %past;
    .reg .u32 %index, %block, %width, %count, %value;
    .reg .u64 %address, %offset;
    mov.u32 %index, %tid.x;
    mov.u32 %block, %ctaid.x;
    mov.u32 %width, %ntid.x;
    mad.lo.u32 %index, %block, %width, %index;
    ld.param.u32 %count, [count];
    setp.ge.u32 %past, %index, %count;
    @%past ret;
    ld.param.u64 %address, [words];
    mul.wide.u32 %offset, %index, 4;
    add.u64 %address, %address, %offset;
    ld.u32 %value, [%address];
    add.u32 %value, %value, %index;
    st.u32 [%address], %value;
    ret;
}
)";

class Hardware : public testing::Test {
protected:
    void SetUp() override {
        if (gpu == nullptr) GTEST_SKIP() << "no CUDA device here";
        gpu->set_current_context(gpu->primary_context());
    }

    const std::unique_ptr<test::Gpu> gpu = test::open_gpu(test::Backend::real_cuda);
};

TEST_F(Hardware, AKernelReadsAndWritesEveryKindAcrossPages) {
    const Api api{real_driver};
    Module module = nullptr;
    Kernel kernel = nullptr;
    check(api.cuModuleLoadData(&module, add_index_ptx));
    check(api.cuModuleGetFunction(&kernel, module, "add_index"));
    void *stream = gpu->create_stream();
    for (const char *keys :
         {"memory=device", "backing=native", "pool=direct", "memory=pinned", "memory=managed"}) {
        const OpenPool pool{gpu->spec(keys)};
        // The large block starts inside a page, and is longer than two of the largest.
        for (const size_t size : {size_t{400}, mib + 4, 70 * mib}) {
            void *block = pool.alloc_on(stream, size);
            auto count = static_cast<uint32_t>(size / sizeof(uint32_t));
            const uint32_t start = 0x01020304;
            std::array<void *, 2> parameters{&block, &count};
            ASSERT_OK(cistern_fill_async(block, &start, sizeof start, size, stream));
            check(api.cuLaunchKernel(kernel, (count + 255) / 256, 1, 1, 256, 1, 1, 0,
                                     as_stream(stream), parameters.data(), nullptr));
            gpu->synchronize(stream);
            std::vector<uint32_t> words(count);
            ASSERT_OK(cistern_copy(words.data(), block, size));
            uint32_t right = 0;
            while (right < count && words[right] == start + right) ++right;
            EXPECT_EQ(right, count) << keys;
        }
    }
    gpu->destroy_stream(stream);
    check(api.cuModuleUnload(module));
}

// It needs the device to itself.
TEST_F(Hardware, APrefetchTakesUpTheDevicesMemory) {
    constexpr size_t size = 256 * mib;
    const OpenPool pool{gpu->spec("memory=managed")};
    if ((pool.provider_info().flags & CISTERN_PROVIDER_MANAGED_MIGRATES) == 0)
        GTEST_SKIP() << "managed pages do not move here";
    char *block = pool.alloc(size);
    std::fill_n(block, size, 1);
    const size_t free_before = gpu->free_bytes();
    ASSERT_OK(cistern_prefetch(block, size, 0, nullptr));
    gpu->synchronize(nullptr);
    EXPECT_NEAR(static_cast<double>(free_before - gpu->free_bytes()), size, 8.0 * mib);
    EXPECT_EQ(gpu->hints(block + size - 1)->last_prefetch, 0);
    EXPECT_TRUE(test::holds(block, size, 1));
}

// Its own answer, since Cistern gives the one for a registered range from its records.
TEST_F(Hardware, TheDriverKnowsRegisteredMemory) {
    const Api api{real_driver};
    const OpenPool pool{gpu->spec()};
    std::vector<char> host(mib);
    const auto type_of_host = [&] {
        auto attribute = PointerAttribute::memory_type;
        MemoryType type{};
        void *value = &type;
        check(api.cuPointerGetAttributes(1, &attribute, &value, to_address(host.data())));
        return type;
    };
    ASSERT_OK(cistern_host_register(pool.get(), host.data(), host.size()));
    EXPECT_EQ(type_of_host(), MemoryType::host);
    ASSERT_OK(cistern_host_unregister(host.data()));
    EXPECT_EQ(type_of_host(), MemoryType::none);
}

// It needs the device to itself.
TEST_F(Hardware, HeldBytesAgreeWithTheDriverWhileGrowingAndAfterATrim) {
    // The driver's page tables come out of the same memory.
    constexpr double tolerance_bytes = 8.0 * mib;
    for (const char *keys : {"pool=heap", "backing=native", "pool=direct"}) {
        const OpenPool pool{gpu->spec(keys)};
        test::expect_working(pool);
        const auto free_at_first = static_cast<double>(gpu->free_bytes());
        const auto expect_agreement = [&] {
            EXPECT_NEAR(free_at_first - static_cast<double>(gpu->free_bytes()),
                        static_cast<double>(pool.stats().held_bytes), tolerance_bytes)
                << keys;
        };
        std::vector<char *> blocks;
        for (size_t size = 2 * mib; size <= 512 * mib; size *= 2) {
            blocks.push_back(pool.alloc(size));
            expect_agreement();
        }
        test::free_all(blocks);
        expect_agreement();
        EXPECT_EQ(pool.held_after_trim(), 0U);
        expect_agreement();
    }
}

}  // namespace
}  // namespace cistern::gpu::cuda
