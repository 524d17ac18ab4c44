// The checkpoint's bytes. Every file in stored/ must load for good.
#include <sys/resource.h>

#include "src/migration/images/checksum.hpp"
#include "test/migration/cargo.hpp"

namespace cistern::test {
namespace {

using migration::checksum_of;

const std::string version_1 = STORED_FOLDER "/version_1.cistern";

// The values are those of xxHash's own XXH64, with seed 0.
TEST(Checksum, IsXxh64) {
    std::string bytes;
    for (int index = 0; index < 111; ++index) bytes += static_cast<char>(index * 7);
    const std::pair<size_t, uint64_t> known[]{{0, 0xef46db3751d8e999},  {3, 0x9ff70a635a6209ab},
                                              {15, 0x02c53ab1e360882f}, {32, 0x91b0cb0931a8c629},
                                              {63, 0x219110bf13e2fa26}, {111, 0xf53ed9f22184bc0c}};
    for (const auto &[size, checksum] : known)
        EXPECT_EQ(checksum_of(bytes.data(), size), checksum) << size;
}

TEST(StoredFiles, Version1LoadsWhole) {
    const OpenPool pool{"os"};
    const Relocation map = loaded(pool, version_1);
    EXPECT_EQ(pool.stats().live_blocks, 3U);
    EXPECT_STREQ(labelled("greeting"), "hello");
    char *page = labelled("page \xc3\xa9");
    EXPECT_EQ(address_of(page) % 4096, 0U);
    EXPECT_TRUE(holds(page, 4096, 0x5a));
    // The block with no label has a handle, and points 100 bytes into the page.
    EXPECT_EQ(relocated(map, *reinterpret_cast<char **>(resolved(0xa01bde00de342b44))), page + 100);
}

// Each file has two blocks with one label, of which the lower got it last. Version 1 did not store
// that, and took the higher.
TEST(StoredFiles, ARepeatedLabelMeansWhatItsVersionSays) {
    for (const auto &[name, meant] :
         {std::pair{"/twins_version_1.cistern", "higher"}, {"/twins_version_2.cistern", "lower"}}) {
        const OpenPool pool{"os"};
        loaded(pool, STORED_FOLDER + std::string{name});
        EXPECT_EQ(pool.stats().live_blocks, 2U);
        EXPECT_STREQ(labelled("state"), meant);
    }
}

class Damage : public testing::Test {
protected:
    [[nodiscard]] cistern_status load(const std::string &bytes,
                                      const char *options = nullptr) const {
        write_file(path, bytes);
        return cistern_pool_load(pool.get(), path.c_str(), options, nullptr);
    }

    void TearDown() override { EXPECT_EQ(pool.stats().live_blocks, 0U); }

    const Folder folder;
    const std::string path = folder / "damaged";
    const std::string whole = file_bytes(version_1);
    const OpenPool pool{"os"};
};

TEST_F(Damage, EveryTruncationIsRefusedByName) {
    for (size_t size = 0; size < whole.size(); size += size < 300 ? 1 : 97)
        ASSERT_TRUE(
            failed(load(whole.substr(0, size)), CISTERN_IO_ERROR, {"truncated", path.c_str()}))
            << size;
    EXPECT_FAILS(load(whole + "x"), CISTERN_IO_ERROR, {"corrupt"});
    EXPECT_EQ(pool.stats().peak_held_bytes, 0U);
}

TEST_F(Damage, EveryFlippedBitIsRefusedByName) {
    for (size_t at = 0; at < whole.size(); at += at < 300 ? 1 : 97) {
        std::string bytes = whole;
        bytes[at] = static_cast<char>(bytes[at] ^ (2 << at % 7));
        const auto [status, word] =
            at < 8    ? std::pair{CISTERN_INVALID_ARGUMENT, "no Cistern checkpoint"}
            : at < 12 ? std::pair{CISTERN_VERSION_MISMATCH, "upgrade"}
                      : std::pair{CISTERN_IO_ERROR, "corrupt"};
        ASSERT_TRUE(failed(load(bytes), status, {word, path.c_str()})) << at;
    }
    EXPECT_EQ(pool.stats().peak_held_bytes, 0U);
}

TEST_F(Damage, AnIndexThatIsAHoleInTheFileTakesNoMemory) {
    const auto peak_bytes = [] {
        rusage usage{};
        getrusage(RUSAGE_SELF, &usage);
        return static_cast<size_t>(usage.ru_maxrss) * kib;
    };
    for (const auto &[word, unit_bytes] : {std::pair{2, 56U}, {3, 1U}}) {
        std::string header = whole.substr(0, 56);
        auto *words = reinterpret_cast<uint64_t *>(header.data());
        const size_t more = 512 * mib / unit_bytes;
        words[word] += more;
        words[6] = checksum_of(header.data(), 48);
        write_file(path, header + whole.substr(56));
        std::filesystem::resize_file(path, whole.size() + more * unit_bytes);
        EXPECT_TRUE(passes_in_fork([&] {
            const size_t before = peak_bytes();
            EXPECT_FAILS(cistern_pool_load(pool.get(), path.c_str(), nullptr, nullptr),
                         CISTERN_IO_ERROR, {"corrupt"});
            EXPECT_LT(peak_bytes() - before, 64 * mib);
        }));
    }
}

// Checksums stop accidents, but a file may be wrong with all of them right.
TEST_F(Damage, AnyNumbersInTheIndexLoadOrAreRefused) {
    constexpr size_t header_bytes = 56;
    constexpr size_t entry_words = 7;
    std::mt19937_64 random{1};
    size_t refusals = 0;
    for (int round = 0; round < 1500; ++round) {
        std::string bytes = whole;
        auto *words = reinterpret_cast<uint64_t *>(bytes.data());
        uint64_t &word = words[header_bytes / 8 + random() % (3 * entry_words)];
        const uint64_t bit = uint64_t{1} << random() % 64;
        word = std::array{word ^ bit, bit, word - bit, uint64_t{0}}[random() % 4];
        words[5] = checksum_of(&bytes[header_bytes], bytes.size() - header_bytes - words[4]);
        words[6] = checksum_of(bytes.data(), header_bytes - 8);
        if (load(bytes, round % 2 == 0 ? "" : "addresses=original") == CISTERN_OK) {
            ASSERT_EQ(pool.stats().live_blocks, 3U);
            require(cistern_pool_reset(pool.get()));
        } else {
            ++refusals;
            ASSERT_EQ(pool.stats().live_blocks, 0U);
        }
    }
    EXPECT_GT(refusals, 500U);
}

}  // namespace
}  // namespace cistern::test
