// Cistern's heap as a pool of the real UMF, on UMF's provider of host memory.
#include <cistern/cistern.h>
#include <cistern/umf.h>
#include <gtest/gtest.h>
#include <umf/memory_pool.h>
#include <umf/providers/provider_os_memory.h>

#include <cstring>

namespace {

class Umf : public testing::Test {
protected:
    ~Umf() override { EXPECT_TRUE(pool == nullptr || umfPoolDestroy(pool) == UMF_RESULT_SUCCESS); }

    umf_result_t create(const char *options,
                        unsigned protection = UMF_PROTECTION_READ | UMF_PROTECTION_WRITE) {
        umf_os_memory_provider_params_handle_t params = nullptr;
        umf_memory_provider_handle_t provider = nullptr;
        umfOsMemoryProviderParamsCreate(&params);
        umfOsMemoryProviderParamsSetProtection(params, protection);
        umfMemoryProviderCreate(umfOsMemoryProviderOps(), params, &provider);
        umfOsMemoryProviderParamsDestroy(params);
        return umfPoolCreate(cistern_umf_pool_ops(), provider, options,
                             UMF_POOL_CREATE_FLAG_OWN_PROVIDER, &pool);
    }

    umf_memory_pool_handle_t pool = nullptr;
};

TEST_F(Umf, FindsAndFreesBlocksWhoseMemoryIsNeverTouched) {
    ASSERT_EQ(create(nullptr, UMF_PROTECTION_NONE), UMF_RESULT_SUCCESS);
    const char *name = nullptr;
    umfPoolGetName(pool, &name);
    EXPECT_STREQ(name, "cistern");
    for (const size_t size : {1U, 70000U, 5000000U}) {
        auto *block = static_cast<char *>(umfPoolAlignedMalloc(pool, size, 65536));
        umf_memory_pool_handle_t found = nullptr;
        size_t usable = 0;
        umfPoolByPtr(block + size - 1, &found);
        umfPoolMallocUsableSize(pool, block, &usable);
        EXPECT_EQ(found, pool);
        EXPECT_GE(usable, size);
        EXPECT_EQ(reinterpret_cast<uintptr_t>(block) % 65536, 0U);
        EXPECT_EQ(umfFree(block), UMF_RESULT_SUCCESS);
        EXPECT_EQ(umfPoolFree(pool, block), UMF_RESULT_ERROR_INVALID_ARGUMENT);
    }
    EXPECT_EQ(umfPoolCalloc(pool, 1, 1), nullptr);
    EXPECT_EQ(umfPoolGetLastAllocationError(pool), UMF_RESULT_ERROR_NOT_SUPPORTED);
    void *kept = umfPoolMalloc(pool, 1);
    EXPECT_EQ(umfPoolTrimMemory(pool, 0), UMF_RESULT_SUCCESS);
    EXPECT_LE(cistern_pool_held_bytes(cistern_pool_of(kept)), size_t{2} << 20);
}

TEST_F(Umf, ZeroesAndResizesHostMemoryWithinALimit) {
    ASSERT_EQ(create("memory=host,limit=16MiB"), UMF_RESULT_SUCCESS);
    void *dirty = std::memset(umfPoolMalloc(pool, 1000), 1, 1000);
    umfFree(dirty);
    auto *block = static_cast<char *>(umfPoolCalloc(pool, 10, 100));
    EXPECT_EQ(block[999], 0);
    block[0] = 7;
    block = static_cast<char *>(umfPoolRealloc(pool, block, 1 << 20));
    EXPECT_EQ(umfPoolRealloc(pool, block, 17 << 20), nullptr);
    EXPECT_EQ(umfPoolGetLastAllocationError(pool), UMF_RESULT_ERROR_OUT_OF_HOST_MEMORY);
    EXPECT_EQ(block[0], 7);
    EXPECT_EQ(umfPoolCalloc(pool, SIZE_MAX / 2 + 2, 2), nullptr);
}

TEST_F(Umf, NamesABadKey) {
    EXPECT_EQ(create("limt=1G"), UMF_RESULT_ERROR_INVALID_ARGUMENT);
    EXPECT_NE(std::strstr(cistern_last_error(), "did you mean"), nullptr);
}

}  // namespace
