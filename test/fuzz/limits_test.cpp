// Each format takes input up to its limit, and refuses more by name.
#include <bit>

#include "src/core/provider/plugin_registry.hpp"
#include "src/migration/images/checkpoint_file.hpp"
#include "src/migration/images/checksum.hpp"
#include "src/sharing/handle.hpp"
#include "test/migration/cargo.hpp"
#include "test/support/wrapping_provider.hpp"

namespace cistern::test {
namespace {

constexpr size_t tib = size_t{1} << 40;

TEST(SpecLimit, Is8192BytesForASpecAndForOptions) {
    const auto padded = [](std::string text, size_t size) {
        return text.append(size - text.size(), ' ');
    };
    EXPECT_OK(try_open(padded("os", 8192)));
    EXPECT_INVALID(try_open(padded("os", 8193)), {"longer than 8192 bytes"});
    const OpenPool pool{"os"};
    EXPECT_OK(cistern_pool_resume(pool.get(), padded("threads=1", 8192).c_str()));
    EXPECT_INVALID(cistern_pool_resume(pool.get(), padded("threads=1", 8193).c_str()),
                   {"longer than 8192 bytes"});
}

TEST(SpecLimit, AMessageThatShortensASpecCutsNoCharacterInTwo) {
    const std::string start = "os,limt=" + std::string(191, 'x');
    EXPECT_INVALID(try_open(start + "\xe6\x95\xb0"), {(start + "...\"").c_str()});
}

TEST(NamedPool, IsNotMatchedByTextThatLooksLikeTheRestOfItsSpec) {
    static constexpr std::array<cistern_option, 2> keys{
        {{sizeof(cistern_option), "a", CISTERN_OPTION_TEXT, nullptr, nullptr},
         {sizeof(cistern_option), "b", CISTERN_OPTION_TEXT, nullptr, nullptr}}};
    const auto canonical = [](const char *text) {
        return core::canonical_text(
            core::resolve_options(core::parse_settings(text), {keys.begin(), keys.end()}, 0));
    };
    EXPECT_NE(canonical("a=1,b=2"), canonical("a=\"1,b=2\""));
    EXPECT_EQ(canonical("a=1,b=2"), canonical("b=\"2\", a=1"));
}

class StackLimit : public testing::Test {
protected:
    void SetUp() override { Wrapper::register_plugins(); }
    void TearDown() override { EXPECT_EQ(Wrapper::instances, 0); }

    static std::string stack(int height, const std::string &lowest = "os") {
        return height == 1 ? lowest : Wrapper::over(stack(height - 1, lowest));
    }
};

TEST_F(StackLimit, IsEightProvidersInASpec) {
    EXPECT_NE(OpenPool{stack(8) + ",shareable"}.alloc(kib), nullptr);
    EXPECT_INVALID(try_open(stack(9)), {"at most 8 providers"});
}

TEST_F(StackLimit, IsTheSameInCode) {
    auto setup = sized<cistern_provider_setup>();
    require(cistern_provider_create(stack(7).c_str(), nullptr, &setup.upstream));
    cistern_provider *eighth = nullptr;
    cistern_provider *ninth = nullptr;
    ASSERT_OK(cistern_provider_create("wrap", &setup, &eighth));
    cistern_provider_release(std::exchange(setup.upstream, eighth));
    EXPECT_INVALID(cistern_provider_create("wrap", &setup, &ninth), {"at most 8 providers"});
    cistern_provider_release(eighth);
}

TEST_F(StackLimit, StopsAProviderWhoseDefaultUpstreamIsItself) {
    static constexpr cistern_option upstream{sizeof upstream, "upstream", CISTERN_OPTION_TEXT,
                                             nullptr, "endless"};
    static cistern_provider_ops ops = core::find_provider_ops("wrap");
    ops.options = &upstream;
    ops.option_count = 1;
    static const cistern_plugin plugin{sizeof plugin, CISTERN_PLUGIN_ABI_VERSION, "endless", &ops,
                                       nullptr};
    require(cistern_plugin_register(&plugin));
    EXPECT_INVALID(try_open("endless"), {"at most 8 providers"});
}

TEST_F(StackLimit, LeavesRoomInTheMessageForAFaultAtTheBottom) {
    EXPECT_INVALID(try_open(stack(8, "os,colour=" + std::string(300, 'x'))),
                   {"upstream \"os,colour", "unknown key \"colour\""});
}

TEST(HandleLimit, IsFourMillionPages) {
    const OpenPool pool{"os,shareable"};
    cistern_ipc_handle bytes{};
    require(cistern_ipc_export(pool.alloc(kib), &bytes));
    auto handle = std::bit_cast<sharing::Handle>(bytes);
    const auto read_with = [&](uint32_t page_count) {
        handle.share.page_count = page_count;
        return core::guarded([&] {
            sharing::validate(sharing::make_handle(handle.share, handle.block, handle.block_offset,
                                                   handle.block_size));
        });
    };
    EXPECT_OK(read_with(1U << 22));
    EXPECT_INVALID(read_with((1U << 22) + 1), {"damaged"});
}

class CheckpointLimit : public testing::Test {
protected:
    using Records = std::vector<cistern_block_record>;

    static cistern_block_record block(uintptr_t address, size_t size, size_t alignment = 1) {
        return {sizeof(cistern_block_record),
                reinterpret_cast<void *>(address),
                size,
                alignment,
                0,
                0,
                0};
    }

    // As from a pool that reports these. None of their bytes may be read.
    [[nodiscard]] cistern_status save(const Records &reported) const {
        migration::NamedBlocks blocks;
        for (const cistern_block_record &record : reported) blocks.list.add(record);
        migration::Progress unheard{nullptr, 0};
        return core::guarded([&] {
            migration::write_checkpoint(path, CISTERN_MEMORY_HOST, blocks,
                                        {nullptr, nullptr, 1, unheard});
        });
    }

    // A good file of one block, with some of its words changed and its checksums mended.
    [[nodiscard]] cistern_status load_with(
        std::initializer_list<std::pair<size_t, uint64_t>> changes) const {
        const OpenPool saved{"os"};
        char *only = saved.alloc_painted(16, 7);
        require(cistern_pool_save(saved.get(), path.c_str(), nullptr));
        require(cistern_free(only));
        std::string bytes = file_bytes(path);
        auto *words = reinterpret_cast<uint64_t *>(bytes.data());
        for (const auto &[word, value] : changes) words[word] = value;
        words[5] = migration::checksum_of(&words[7], 72);
        words[6] = migration::checksum_of(words, 48);
        write_file(path, bytes);
        return cistern_pool_load(pool.get(), path.c_str(), nullptr, nullptr);
    }

    static constexpr size_t count_word = 2;
    static constexpr size_t data_bytes_word = 4;
    static constexpr size_t address_word = 7;

    const Folder folder;
    const std::string path = folder / "file";
    const OpenPool pool{"os"};
};

TEST_F(CheckpointLimit, OfBlocksAndOfDataIsCheckedInTheHeader) {
    EXPECT_FAILS(load_with({{count_word, 1U << 28}}), CISTERN_IO_ERROR, {"truncated"});
    EXPECT_FAILS(load_with({{count_word, (1U << 28) + 1}}), CISTERN_IO_ERROR,
                 {"too large", "at most 268435456 blocks"});
    EXPECT_FAILS(load_with({{data_bytes_word, 64 * tib}}), CISTERN_IO_ERROR, {"truncated"});
    EXPECT_FAILS(load_with({{data_bytes_word, 64 * tib + 1}}), CISTERN_IO_ERROR,
                 {"too large", "64.0 TiB"});
    EXPECT_EQ(pool.stats().peak_held_bytes, 0U);
}

TEST_F(CheckpointLimit, TakesAddressesFromTheUpperHalf) {
    EXPECT_FAILS(load_with({{address_word, 0xffff'ffff'ffff'0000}}), CISTERN_IO_ERROR,
                 {"makes no sense"});
    ASSERT_OK(load_with({{address_word, 0xffff'd556'aa7e'0000}}));
    EXPECT_EQ(pool.stats().live_blocks, 1U);
}

TEST_F(CheckpointLimit, ASaveRefusesWhatALoadWouldAndKeepsThePreviousFile) {
    write_file(path, "before");
    EXPECT_FAILS(save({block(tib, 32 * tib), block(40 * tib, 32 * tib + 1)}), CISTERN_UNSUPPORTED,
                 {"too large", "64.0 TiB"});
    for (const Records &blocks : {Records{block(4096, 0)},
                                  {block(4096, 16, 0)},
                                  {block(4096, 16, 8192)},
                                  {block(4096, 32), block(4112, 16)},
                                  {block(0xffff'ffff'ffff'fff0, 16)}})
        EXPECT_FAILS(save(blocks), CISTERN_UNSUPPORTED, {"could not be loaded again"});
    EXPECT_EQ(file_bytes(path), "before");
    EXPECT_EQ(folder.entry_count(), 1);
}

}  // namespace
}  // namespace cistern::test
