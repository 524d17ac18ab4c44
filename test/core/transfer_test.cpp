// What copy and fill refuse. The conformance suite moves the data.
#include <cstring>

#include "test/support/open_pool.hpp"

namespace cistern::test {
namespace {

// The parameter says whether to use the stream-ordered forms.
class Transfer : public testing::TestWithParam<bool> {
protected:
    static cistern_status copy(void *dst, const void *src, size_t bytes) {
        return GetParam() ? cistern_copy_async(dst, src, bytes, nullptr)
                          : cistern_copy(dst, src, bytes);
    }

    static cistern_status fill(void *dst, const void *pattern, size_t pattern_size, size_t bytes) {
        return GetParam() ? cistern_fill_async(dst, pattern, pattern_size, bytes, nullptr)
                          : cistern_fill(dst, pattern, pattern_size, bytes);
    }

    [[nodiscard]] bool untouched() const {
        return std::string(block, size) == std::string(size, 'b');
    }

    OpenPool pool{"os"};
    size_t size = block_at(pool.alloc(1000)).size;
    char *block = pool.alloc_painted(size, 'b');
    char *neighbour = pool.alloc(size);
    std::string host = std::string(2 * size, 'h');
};

TEST_P(Transfer, OfNothingSucceedsWhateverThePointers) {
    EXPECT_OK(copy(nullptr, nullptr, 0));
    EXPECT_OK(copy(block, block, 0));
    EXPECT_OK(fill(nullptr, "x", 1, 0));
    EXPECT_TRUE(untouched());
}

TEST_P(Transfer, RefusesNullPointers) {
    EXPECT_INVALID(copy(nullptr, block, 1));
    EXPECT_INVALID(copy(block, nullptr, 1));
    EXPECT_INVALID(fill(nullptr, "x", 1, 1));
    EXPECT_INVALID(fill(block, nullptr, 1, 1), {"pattern"});
}

TEST_P(Transfer, MayReachTheEndOfABlockButNotPassIt) {
    EXPECT_INVALID(copy(block, host.data(), size + 1));
    EXPECT_INVALID(copy(block + 10, host.data(), size - 9));
    EXPECT_INVALID(copy(host.data(), block + size - 1, 2));
    EXPECT_INVALID(fill(block + 1, "x", 1, size));
    EXPECT_TRUE(untouched());
    EXPECT_EQ(host, std::string(2 * size, 'h'));
    EXPECT_OK(copy(block + 10, host.data(), size - 10));
    EXPECT_EQ(std::string(block, size), std::string(10, 'b') + std::string(size - 10, 'h'));
}

TEST_P(Transfer, RefusesASizeThatWrapsAround) {
    EXPECT_INVALID(copy(block + 8, neighbour + 8, SIZE_MAX - 4));
    EXPECT_INVALID(fill(block + 8, "x", 1, SIZE_MAX - 4));
    EXPECT_INVALID(fill(host.data(), "x", 1, SIZE_MAX));
    EXPECT_TRUE(untouched());
}

TEST_P(Transfer, RefusesRangesThatOverlapButNotOnesThatTouch) {
    EXPECT_INVALID(copy(block, block, 1), {"overlap"});
    EXPECT_INVALID(copy(block + 99, block, 100), {"overlap"});
    EXPECT_INVALID(copy(block, block + 99, 100), {"overlap"});
    EXPECT_INVALID(copy(host.data() + 1, host.data(), 2), {"overlap"});
    EXPECT_OK(copy(block + 100, block, 100));
    EXPECT_OK(copy(block, block + 100, 100));
}

TEST_P(Transfer, RefusesAFreedBlock) {
    ASSERT_OK(cistern_free(neighbour));
    EXPECT_FAILS(copy(neighbour, block, 1), CISTERN_UNKNOWN_POINTER);
    EXPECT_FAILS(copy(block, neighbour, 1), CISTERN_UNKNOWN_POINTER);
    EXPECT_FAILS(fill(neighbour, "x", 1, 1), CISTERN_UNKNOWN_POINTER);
    EXPECT_TRUE(untouched());
}

TEST_P(Transfer, RefusesAPatternThatDoesNotDivideTheSize) {
    EXPECT_INVALID(fill(block, "xyz", 3, 10), {"multiple"});
    EXPECT_INVALID(fill(block, "xyz", 3, 2), {"multiple"});
    EXPECT_INVALID(fill(block, "xyz", 0, 10), {"pattern"});
    EXPECT_TRUE(untouched());
}

TEST_P(Transfer, WorksOnMemoryThatNoPoolOwns) {
    std::string other(9, '-');
    EXPECT_OK(fill(host.data(), "abc", 3, 6));
    EXPECT_OK(copy(other.data() + 1, host.data(), 7));
    EXPECT_EQ(other, "-abcabch-");
}

TEST_P(Transfer, RepeatsAPatternThatLiesInItsOwnDestination) {
    std::memcpy(block + 4, "xyz", 3);
    EXPECT_OK(fill(block, block + 4, 3, 12));
    EXPECT_EQ(std::string(block, 13), "xyzxyzxyzxyzb");
}

INSTANTIATE_TEST_SUITE_P(, Transfer, testing::Bool());

TEST(HostPool, IgnoresTheStream) {
    const OpenPool pool("os");
    int not_a_stream = 0;
    void *stream = &not_a_stream;
    char *block = pool.alloc_on(stream, 8);
    EXPECT_OK(cistern_fill_async(block, "ab", 2, 4, stream));
    EXPECT_OK(cistern_copy_async(block + 4, block, 4, stream));
    EXPECT_EQ(std::string(block, 8), "abababab");
    EXPECT_OK(cistern_record_stream(block, stream));
    EXPECT_OK(cistern_free_async(block, stream));
    EXPECT_OK(cistern_stream_synchronize(pool.get(), stream));
    EXPECT_OK(cistern_stream_release(pool.get(), stream));
    EXPECT_OK(cistern_stream_create(pool.get(), &stream));
    EXPECT_EQ(stream, nullptr);
}

}  // namespace
}  // namespace cistern::test
