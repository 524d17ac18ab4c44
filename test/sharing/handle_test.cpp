// Bytes that are no good handle, and the bookkeeping of open blocks.
#include "src/sharing/handle.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <random>

#include "src/sharing/importing/open_blocks.hpp"
#include "test/sharing/peer.hpp"

namespace cistern::test {
namespace {

class Handles : public testing::Test {
protected:
    // A handle with a good checksum, whatever else it says.
    [[nodiscard]] cistern_ipc_handle forged(
        const std::function<void(sharing::Handle &)> &change) const {
        auto own = std::bit_cast<sharing::Handle>(handle);
        change(own);
        return std::bit_cast<cistern_ipc_handle>(
            sharing::make_handle(own.share, own.block, own.block_offset, own.block_size));
    }

    const OpenPool pool{"os,shareable"};
    char *const block = pool.alloc(kib);
    const cistern_ipc_handle handle = handle_of(block + 3);
};

TEST_F(Handles, OtherBytesAreNoHandle) {
    std::mt19937 random{1};
    cistern_ipc_handle noise{};
    EXPECT_INVALID(try_import(pool, noise), {"no handle"});
    for (unsigned char &byte : noise.bytes) byte = static_cast<unsigned char>(random());
    EXPECT_INVALID(try_import(pool, noise), {"no handle"});
}

TEST_F(Handles, OneThatIsCutShortOrHasABitFlippedIsRefusedEvenFromTheCache) {
    ASSERT_OK(try_import(pool, handle));
    for (size_t length = 8; length < sizeof handle; ++length) {
        cistern_ipc_handle cut{};
        std::memcpy(&cut, &handle, length);
        if (std::memcmp(&cut, &handle, sizeof cut) != 0) {
            EXPECT_INVALID(try_import(pool, cut), {"cut short"});
        }
    }
    for (size_t bit = 0; bit < 8 * sizeof handle; ++bit) {
        cistern_ipc_handle flipped = handle;
        flipped.bytes[bit / 8] ^= static_cast<unsigned char>(1U << bit % 8);
        const bool is_another =
            std::bit_cast<sharing::Handle>(flipped).version != sharing::protocol_version;
        EXPECT_EQ(try_import(pool, flipped),
                  is_another ? CISTERN_VERSION_MISMATCH : CISTERN_INVALID_ARGUMENT)
            << bit;
    }
}

TEST_F(Handles, OnlyTheSecretThatWasGivenOutGetsAMapping) {
    for (const bool is_cached : {false, true}) {
        for (const size_t half : {0U, 1U})
            EXPECT_INVALID(try_import(pool, forged([&](auto &own) { ++own.share.secret[half]; })),
                           {"no such handle"})
                << is_cached;
        EXPECT_OK(try_import(pool, handle));
    }
}

TEST_F(Handles, OneThatLiesAboutItsExtentMapsNothingBeyond) {
    const Usage before = own_usage();
    EXPECT_INVALID(try_import(pool, forged([](auto &own) { own.block_offset = own.share.size; })));
    EXPECT_INVALID(try_import(pool, forged([](auto &own) { own.block_size = SIZE_MAX; })));
    EXPECT_FAILS(try_import(pool, forged([](auto &own) { own.block.slot = SIZE_MAX; })),
                 CISTERN_STALE);
    EXPECT_NE(try_import(pool, forged([](auto &own) { own.share.size *= 2; })), CISTERN_OK);
    EXPECT_NE(try_import(pool, forged([](auto &own) { own.share.size /= 2; })), CISTERN_OK);
    EXPECT_EQ(own_usage().shared_mappings, before.shared_mappings);
}

TEST_F(Handles, OneFromAnotherHostSaysSo) {
    EXPECT_FAILS(try_import(pool, forged([](auto &own) { ++own.share.host; })), CISTERN_UNAVAILABLE,
                 {"another host"});
}

TEST_F(Handles, BadArgumentsAreNamed) {
    cistern_ipc_handle out{};
    void *ptr = nullptr;
    EXPECT_INVALID(cistern_ipc_export(block, nullptr), {"handle is NULL"});
    EXPECT_FAILS(cistern_ipc_export(nullptr, &out), CISTERN_UNKNOWN_POINTER);
    EXPECT_FAILS(cistern_ipc_export(&out, &out), CISTERN_UNKNOWN_POINTER);
    EXPECT_INVALID(cistern_ipc_open(nullptr, &handle, &ptr), {"pool is NULL"});
    EXPECT_INVALID(cistern_ipc_open(pool.get(), nullptr, &ptr), {"handle is NULL"});
    EXPECT_INVALID(cistern_ipc_open(pool.get(), &handle, nullptr), {"ptr is NULL"});
    EXPECT_OK(cistern_ipc_close(nullptr));
    EXPECT_INVALID(try_open("os,shareable=maybe"), {"shareable"});
    EXPECT_INVALID(try_open("os,ipc_timeout_ms=0"), {"at least 1"});
}

// Blocks of several generations overlap, as when an importer is late to close.
TEST(OpenBlocks, AgreeWithAList) {
    struct Open {
        uintptr_t base;
        size_t size;
        uintptr_t pointer;
    };
    std::mt19937_64 random{3};
    sharing::OpenBlocks blocks;
    std::map<uint64_t, Open> open;
    for (uint64_t generation = 1; generation < 3000; ++generation) {
        const size_t size = 1 + random() % (size_t{2} << random() % 20);
        const uintptr_t base = 4096 + random() % mib / 4096 * 4096;
        const Open fresh{base, size, base + (random() % 2 == 0 ? 0 : random() % size)};
        blocks.open(fresh.base, fresh.size, fresh.pointer, generation);
        open[generation] = fresh;
        if (open.size() > 50) {
            const uintptr_t pointer =
                std::next(open.begin(), static_cast<int>(random() % 50))->second.pointer;
            ASSERT_TRUE(blocks.close(pointer));
            open.erase(std::ranges::find_if(
                open, [&](const auto &entry) { return entry.second.pointer == pointer; }));
        }
        const uintptr_t address = random() % (2 * mib);
        std::pair<uintptr_t, size_t> expected{};
        std::pair<uintptr_t, size_t> found{};
        for (const auto &[its_generation, block] : open) {
            if (address - block.base < block.size) expected = {block.base, block.size};
        }
        ASSERT_EQ(blocks.find(address, found.first, found.second), expected.second != 0);
        ASSERT_EQ(found, expected);
    }
    EXPECT_FALSE(blocks.close(1));
}

}  // namespace
}  // namespace cistern::test
