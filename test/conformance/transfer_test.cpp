// Copying and filling.
#include <random>

#include "test/conformance/fixture.hpp"

namespace cistern::test {
namespace {

std::string noise(size_t size) {
    // It is slow to make, so its period is short, and a prime.
    static const std::string period = [] {
        std::minstd_rand random{1};
        std::string bytes(65'521, '\0');
        for (char &byte : bytes) byte = static_cast<char>(random() >> 8);
        return bytes;
    }();
    std::string bytes = period.substr(size % period.size(), size);
    while (bytes.size() < size) bytes.append(period, 0, size - bytes.size());
    return bytes;
}

std::string repeated(const std::string &pattern, size_t count) {
    std::string bytes;
    while (count-- > 0) bytes += pattern;
    return bytes;
}

// Says where two long strings part, instead of printing them.
testing::AssertionResult reads(const void *ptr, const std::string &expected) {
    const std::string actual = read_back(ptr, expected.size());
    if (actual == expected) return testing::AssertionSuccess();
    size_t offset = 0;
    while (actual[offset] == expected[offset]) ++offset;
    return testing::AssertionFailure()
           << "byte " << offset << " of " << actual.size() << " differs";
}

// The default stream and one of the pool's own.
class Streams {
public:
    explicit Streams(const OpenPool &pool) : pool_(pool.get()) {
        require(cistern_stream_create(pool_, &both_[1]));
    }
    Streams(const Streams &) = delete;
    Streams &operator=(const Streams &) = delete;
    ~Streams() { EXPECT_OK(cistern_stream_destroy(pool_, both_[1])); }

    [[nodiscard]] void *const *begin() const { return both_; }
    [[nodiscard]] void *const *end() const { return both_ + 2; }

private:
    cistern_pool *pool_;
    void *both_[2]{default_stream()};
};

TEST_P(EveryPool, CopiesBetweenEveryKindAtOddOffsets) {
    std::vector<std::string> specs{"os", spec()};
    if (gpu != nullptr) {
        for (const char *keys : {"memory=device", "memory=pinned", "memory=managed"}) {
            specs.push_back(gpu->spec(std::string(keys) + ",pool=direct"));
        }
    }
    for (const std::string &other_spec : specs) {
        SCOPED_TRACE(other_spec);
        const OpenPool other(other_spec);
        for (const size_t size : {size_t{1}, size_t{4099}, mib + 3}) {
            const std::string data = noise(size);
            char *first = pool->alloc_painted(size + 2, '-');
            char *second = other.alloc_painted(size + 4, '-');
            char *third = pool->alloc_painted(size + 6, '-');
            EXPECT_OK(cistern_copy(first + 1, data.data(), size));
            EXPECT_OK(cistern_copy(second + 3, first + 1, size));
            EXPECT_OK(cistern_copy(third + 5, second + 3, size));
            EXPECT_TRUE(reads(first, "-" + data + "-"));
            EXPECT_TRUE(reads(second, "---" + data + "-"));
            EXPECT_TRUE(reads(third, "-----" + data + "-"));
            free_all({first, second, third});
        }
    }
}

TEST_P(EveryPool, FillsWithAPatternOfAnyLengthAtAnyOffset) {
    for (const size_t length : {1U, 2U, 3U, 4U, 7U, 8U, 16U, 1000U, 70'001U}) {
        const std::string pattern = noise(length);
        for (const size_t count : {size_t{1}, size_t{2}, 150'000 / length + 1}) {
            char *block = pool->alloc(length * count + 5);
            for (const size_t offset : {0U, 1U, 2U, 4U}) {
                SCOPED_TRACE(testing::Message() << count << " x " << length << " at " << offset);
                paint(block, length * count + 5, '-');
                EXPECT_OK(cistern_fill(block + offset, pattern.data(), length, length * count));
                EXPECT_TRUE(
                    reads(block, std::string(offset, '-') + repeated(pattern, count) + "-"));
            }
            EXPECT_OK(cistern_free(block));
        }
    }
}

TEST_P(EveryPool, CopiesAndFillsInStreamOrder) {
    for (void *stream : Streams(*pool)) {
        for (const size_t length : {1U, 3U, 4U, 8U, 5001U}) {
            const size_t size = length * 21;
            std::string pattern = noise(length);
            const std::string expected = "head" + repeated(pattern, 21);
            std::string result(size + 4, '-');
            char *first = pool->alloc_on(stream, size + 4);
            char *second = pool->alloc_on(stream, size + 5);
            EXPECT_OK(cistern_fill_async(first, "-", 1, size + 4, stream));
            EXPECT_OK(cistern_copy_async(first, "head", 4, stream));
            EXPECT_OK(cistern_fill_async(first + 4, pattern.data(), length, size, stream));
            pattern.assign(length, '?');
            EXPECT_OK(cistern_copy_async(second + 1, first, size + 4, stream));
            EXPECT_OK(cistern_free_async(first, stream));
            EXPECT_OK(cistern_copy_async(result.data(), second + 1, size + 4, stream));
            EXPECT_OK(cistern_free_async(second, stream));
            synchronize(stream);
            EXPECT_TRUE(reads(result.data(), expected)) << length;
        }
    }
}

TEST_P(EveryPool, RefusesATransferPastTheEndOfABlock) {
    for (const size_t size : small_and_large) {
        const std::vector blocks = pool->alloc_many(2, size);
        const size_t usable = block_at(blocks[0]).size;
        std::string host(usable, 'h');
        paint(blocks[0], usable, 1);
        EXPECT_INVALID(cistern_copy(blocks[0] + 1, host.data(), usable));
        EXPECT_INVALID(cistern_copy_async(host.data(), blocks[0] + 1, usable, default_stream()));
        EXPECT_INVALID(cistern_fill_async(blocks[0] + 2, "ab", 2, usable, default_stream()));
        synchronize(default_stream());
        EXPECT_TRUE(holds(blocks[0], usable, 1));
        EXPECT_TRUE(holds(host.data(), usable, 'h'));
    }
}

TEST_P(EveryGpuPool, QueuesAnAsynchronousTransferBehindTheStreamsWork) {
    void *stream = new_stream();
    const std::vector blocks = pool->alloc_many(2, 999);
    for (const std::string pattern : {"a", "abc"}) {
        stall(stream);
        gpu->queue_write(blocks[0], 'w', 999, stream);
        EXPECT_OK(cistern_fill_async(blocks[0] + 3, pattern.data(), pattern.size(), 996, stream));
        EXPECT_OK(cistern_copy_async(blocks[1], blocks[0], 999, stream));
        finish();
        const std::vector<uint8_t> bytes = gpu->read(blocks[1], 999);
        EXPECT_EQ(std::string(bytes.begin(), bytes.end()),
                  "www" + repeated(pattern, 996 / pattern.size()));
    }
}

TEST_P(EveryGpuPool, CopiesAndFillsWithoutWaitingForTheCallersStreams) {
    const std::vector blocks = pool->alloc_many(2, 999);
    const auto transfer = [&](const char *pattern) {
        EXPECT_OK(cistern_fill(blocks[0], pattern, 3, 999));
        EXPECT_OK(cistern_copy(blocks[1], blocks[0], 999));
        EXPECT_TRUE(reads(blocks[1], repeated(pattern, 333)));
    };
    // A driver may wait for the device when it first loads its own copy kernels.
    transfer("abc");
    for (void *stream : {new_stream(), default_stream()}) {
        const auto held = gpu->stall(stream, std::chrono::seconds(5));
        transfer(stream == default_stream() ? "def" : "ghi");
        EXPECT_FALSE(held->released());
    }
}

}  // namespace
}  // namespace cistern::test
