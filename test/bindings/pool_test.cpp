// Pools, buffers, allocators and exceptions in C++.
#include <cistern/cistern.hpp>
#include <map>

#include "test/bindings/places.hpp"

namespace cistern::test {
namespace {

class Pools : public EveryPlace {};
CISTERN_IN_EVERY_PLACE(Pools);

TEST(Exceptions, AreStandardOnesWithTheStatusAndTheMessage) {
    EXPECT_THROW(Pool{"os,limt=1G"}, std::invalid_argument);
    EXPECT_THROW(Pool{"absent"}, std::runtime_error);
    const Pool pool{"os,limit=1MiB"};
    EXPECT_THROW((Buffer<double>{pool, SIZE_MAX / 4}), std::bad_alloc);
    try {
        const Buffer<> buffer{pool, 2 * mib};
        FAIL();
    } catch (const Error &error) {
        EXPECT_EQ(error.status(), CISTERN_OUT_OF_MEMORY);
        EXPECT_NE(std::string{error.message()}.find("limit"), std::string::npos);
    }
}

TEST_P(Pools, BuffersFreeThemselvesOnceAndKeepThePoolOpen) {
    Buffer<int> kept;
    {
        const Pool pool{spec()};
        const Stream stream{pool};
        Buffer<int> first{pool, 10};
        kept = std::move(first);
        kept = Buffer<int>{pool, 20};
        const Buffer<int> ordered{pool, 30, stream.get()};
        EXPECT_EQ(pool.stats().live_blocks, 2U);
    }
    EXPECT_GE(block_at(kept.data()).size, 20 * sizeof(int));
}

TEST_P(Pools, ResetTheirPeaks) {
    const Pool pool{spec()};
    const Buffer<> kept{pool, 4 * mib};
    { const Buffer<> dropped{pool, 8 * mib}; }
    EXPECT_EQ(pool.stats().peak_live_bytes, 12 * mib);
    pool.reset_peaks();
    EXPECT_EQ(pool.stats().peak_live_bytes, 4 * mib);
}

TEST_P(Pools, ChangeTheirLimitUnlessItIsBadOrTheyHoldMore) {
    const Pool pool{spec()};
    const Buffer<> kept{pool, 8 * mib};
    pool.set_limit(64 << 20);
    EXPECT_THROW(pool.set_limit(-1), InvalidArgument);
    EXPECT_THROW(pool.set_limit(0), InvalidArgument);
    try {
        pool.set_limit(4 * mib);
        FAIL();
    } catch (const RuntimeError &error) {
        EXPECT_EQ(error.status(), CISTERN_BUSY);
    }
    EXPECT_EQ(pool.stats().limit_bytes, 64 * mib);
    pool.set_limit(SIZE_MAX);
    EXPECT_EQ(pool.stats().limit_bytes, SIZE_MAX);
}

TEST_P(Pools, ServeContainersWhereTheHostCanReach) {
    struct alignas(1024) Wide {
        int value;
    };
    const Pool pool{spec("managed")};
    {
        std::vector<Wide, Allocator<Wide>> wide(3, pool);
        auto moved = std::move(wide);
        wide = moved;
        EXPECT_EQ(address_of(wide.data()) % 1024, 0U);
        MemoryResource resource{pool};
        std::pmr::map<int, std::pmr::string> names{&resource};
        names[1].assign(100, 'x');
        EXPECT_EQ(block_at(names[1].data()).pool, pool.get());
        EXPECT_TRUE(resource == MemoryResource{pool});
        EXPECT_FALSE(Allocator<int>{pool} == Allocator<char>{Pool{"os"}});
    }
    EXPECT_EQ(pool.stats().live_blocks, 0U);
    if (gpu == nullptr) return;
    EXPECT_THROW(Allocator<int>{Pool{spec()}}, std::invalid_argument);
}

}  // namespace
}  // namespace cistern::test
