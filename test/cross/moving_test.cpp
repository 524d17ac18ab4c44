// Suspending, migrating, saving and loading, with nothing that needs a fork or a second process.
#include <fstream>

#include "test/cross/scratch.hpp"
#include "test/support/gpu_pool.hpp"

namespace cistern::test {
namespace {

// The last takes two slices, and so two threads.
constexpr size_t sizes[]{1, 1000, 70 * kib, 5 * mib + 3};
constexpr const char *labels[]{"a", "b", "c", "d"};

char *labelled(const char *label, const OpenPool &pool) {
    uint64_t handle = 0;
    void *ptr = nullptr;
    require(cistern_handle_find(pool.get(), label, &handle));
    require(cistern_handle_resolve(pool.get(), handle, 0, &ptr));
    return static_cast<char *>(ptr);
}

constexpr unsigned char cargo_count = std::size(sizes);

void load_cargo(const OpenPool &pool) {
    for (unsigned char index = 0; index < cargo_count; ++index)
        require(
            cistern_block_set_label(pool.alloc_painted(sizes[index], index + 1), labels[index]));
}

void expect_cargo(const OpenPool &pool) {
    EXPECT_EQ(pool.stats().live_blocks, std::size(sizes));
    for (unsigned char index = 0; index < cargo_count; ++index)
        EXPECT_TRUE(holds(labelled(labels[index], pool), sizes[index], index + 1));
}

cistern_status save(const OpenPool &pool, const std::string &path) {
    return cistern_pool_save(pool.get(), path.c_str(), nullptr);
}

cistern_status load(const OpenPool &pool, const std::string &path, const char *options = nullptr) {
    return cistern_pool_load(pool.get(), path.c_str(), options, nullptr);
}

class Checkpoint : public testing::Test {
protected:
    const Scratch scratch;
    const std::string path = scratch / "saved";
    const OpenPool pool{"os,limit=1GiB"};
};

TEST_F(Checkpoint, ThatLinuxWroteOnX86LoadsHere) {
    ASSERT_OK(load(pool, STORED_FOLDER "/version_1.cistern"));
    EXPECT_EQ(pool.stats().live_blocks, 3U);
    EXPECT_STREQ(labelled("greeting", pool), "hello");
    const char *page = labelled("page \xc3\xa9", pool);
    EXPECT_EQ(address_of(page) % 4096, 0U);
    EXPECT_TRUE(holds(page, 4096, 0x5a));
}

TEST_F(Checkpoint, ReplacesAnOlderOneAndLeavesNothingElse) {
    ASSERT_OK(save(pool, path));
    load_cargo(pool);
    ASSERT_OK(save(pool, path));
    EXPECT_EQ(scratch.entry_count(), 1);
    EXPECT_GT(std::filesystem::file_size(as_path(path)), 5 * mib);
    require(cistern_pool_reset(pool.get()));
    ASSERT_OK(load(pool, path));
    expect_cargo(pool);
}

TEST_F(Checkpoint, GoesBackToItsAddressesOnceTheyAreFree) {
    OpenPool first{"os,limit=1GiB"};
    load_cargo(first);
    const char *last = labelled("d", first);
    ASSERT_OK(save(first, path));
    require(cistern_pool_reset(first.get()));
    EXPECT_FAILS(load(pool, path, "addresses=original"), CISTERN_BUSY, {"in use"});
    require(first.close());
    ASSERT_OK(load(pool, path, "addresses=original"));
    EXPECT_EQ(labelled("d", pool), last);
    expect_cargo(pool);
}

TEST_F(Checkpoint, TakesAPathOfOver260Characters) {
    const std::string long_path = scratch / std::string(250, 'n');
    ASSERT_OK(save(pool, long_path));
    ASSERT_OK(save(pool, long_path));
    EXPECT_OK(load(pool, long_path));
}

TEST_F(Checkpoint, NamesAPathThatCannotServe) {
    const std::string folder = scratch.path.string();
    EXPECT_FAILS(load(pool, path), CISTERN_IO_ERROR, {path.c_str(), "No such file"});
    EXPECT_FAILS(save(pool, scratch / "no/folder"), CISTERN_IO_ERROR, {"No such file"});
    EXPECT_FAILS(save(pool, ""), CISTERN_IO_ERROR, {"No such file"});
    EXPECT_FAILS(load(pool, folder), CISTERN_IO_ERROR, {"not a regular file"});
    EXPECT_FAILS(save(pool, folder), CISTERN_IO_ERROR, {"not a regular file"});
    EXPECT_EQ(scratch.entry_count(), 0);
}

TEST_F(Checkpoint, IsRefusedWhenDamagedOrCutShort) {
    load_cargo(pool);
    ASSERT_OK(save(pool, path));
    require(cistern_pool_reset(pool.get()));
    std::fstream{as_path(path), std::ios::in | std::ios::out | std::ios::binary}.seekp(mib).put(
        'x');
    EXPECT_FAILS(load(pool, path), CISTERN_IO_ERROR, {"corrupt"});
    std::filesystem::resize_file(as_path(path), mib);
    EXPECT_FAILS(load(pool, path), CISTERN_IO_ERROR, {"truncated"});
    EXPECT_EQ(pool.stats().live_blocks, 0U);
}

// On the host, or on a simulated GPU.
class Moving : public testing::TestWithParam<std::optional<Backend>> {
protected:
    void TearDown() override {
        require(cistern_pool_reset(pool.get()));
        require(pool.close());
        if (gpu != nullptr) expect_driver_left_clean(*gpu);
    }

    const std::unique_ptr<Gpu> gpu = GetParam() ? open_gpu(*GetParam()) : nullptr;
    OpenPool pool{gpu == nullptr ? "os,limit=1GiB" : gpu->spec("limit=1GiB,backing=moving")};
};

TEST_P(Moving, ASuspendedPoolHoldsNothingAndComesBackWhole) {
    const Scratch scratch;
    load_cargo(pool);
    for (const std::string &options :
         {std::string{}, "contents=file,folder=" + in_quotes(scratch.path.string())}) {
        ASSERT_OK(cistern_pool_suspend(pool.get(), options.c_str()));
        EXPECT_EQ(pool.stats().held_bytes, 0U);
        ASSERT_OK(cistern_pool_resume(pool.get(), nullptr));
        expect_cargo(pool);
    }
    EXPECT_EQ(scratch.entry_count(), 0);
}

TEST_P(Moving, BlocksMigrateToTheHostAndBack) {
    const OpenPool host{"os,pool=direct"};
    load_cargo(pool);
    ASSERT_OK(cistern_pool_migrate(pool.get(), host.get(), nullptr, nullptr));
    expect_cargo(host);
    ASSERT_OK(cistern_pool_migrate(host.get(), pool.get(), nullptr, nullptr));
    expect_cargo(pool);
}

INSTANTIATE_TEST_SUITE_P(, Moving,
                         testing::Values(std::nullopt, Backend::simulated_cuda,
                                         Backend::simulated_hip6, Backend::simulated_level_zero));

}  // namespace
}  // namespace cistern::test
