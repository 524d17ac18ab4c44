// A disk that fills up, and a process that dies. This program stands in for the C library's writes.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <csignal>

#include "test/migration/cargo.hpp"

namespace {

std::atomic<int> calls_to_trouble{0};
bool trouble_kills = false;

bool meets_trouble() {
    if (calls_to_trouble <= 0 || --calls_to_trouble != 0) return false;
    if (trouble_kills) raise(SIGKILL);
    errno = ENOSPC;
    return true;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] ssize_t pwrite(int file, const void *bytes, size_t size,
                                                         off_t offset) {
    return meets_trouble() ? -1 : syscall(SYS_pwrite64, file, bytes, size, offset);
}

extern "C" [[gnu::visibility("default")]] int fsync(int file) {
    struct stat facts {};
    const bool is_file = fstat(file, &facts) == 0 && S_ISREG(facts.st_mode);
    return is_file && meets_trouble() ? -1 : static_cast<int>(syscall(SYS_fsync, file));
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace cistern::test {
namespace {

class Disk : public testing::Test {
protected:
    ~Disk() override { calls_to_trouble = 0; }

    [[nodiscard]] cistern_status save() const {
        return cistern_pool_save(pool.get(), path.c_str(), nullptr);
    }

    const Folder folder;
    const std::string path = folder / "checkpoint";
    const OpenPool pool{"os"};
    const Cargo cargo{pool, 8};
};

TEST_F(Disk, FullAtAnyStepOfASaveLeavesThePreviousFile) {
    write_file(path, "the one before");
    int nth = 1;
    for (calls_to_trouble = nth; save() != CISTERN_OK; calls_to_trouble = ++nth) {
        EXPECT_FAILS(CISTERN_IO_ERROR, CISTERN_IO_ERROR, {"No space", path.c_str()});
        ASSERT_EQ(file_bytes(path), "the one before");
        ASSERT_EQ(folder.entry_count(), 1);
    }
    EXPECT_GT(nth, 5);
    EXPECT_TRUE(cargo.after(loaded(pool, path)).is_whole_in(pool));
}

TEST_F(Disk, FullAtAnyStepOfASuspendLeavesThePoolRunning) {
    int nth = 1;
    for (calls_to_trouble = nth;
         cistern_pool_suspend(pool.get(), folder.options().c_str()) != CISTERN_OK;
         calls_to_trouble = ++nth)
        ASSERT_TRUE(cargo.is_whole_in(pool));
    EXPECT_GT(nth, 3);
    ASSERT_OK(cistern_pool_resume(pool.get(), nullptr));
    EXPECT_TRUE(cargo.is_whole_in(pool));
}

TEST_F(Disk, AProcessKilledAtAnyStepOfASaveLeavesThePreviousFile) {
    require(save());
    const std::string before = file_bytes(path);
    pool.alloc(kib);
    int nth = 1;
    const auto die_in_save = [&] {
        trouble_kills = true;
        calls_to_trouble = nth;
        require(save());
    };
    for (; !passes_in_fork(die_in_save); ++nth) {
        ASSERT_TRUE(file_bytes(path) == before);
        ASSERT_LT(nth, 100);
    }
    EXPECT_GT(nth, 5);
    EXPECT_FALSE(file_bytes(path) == before);
    EXPECT_TRUE(cargo.after(loaded(pool, path)).is_whole_in(pool));
}

TEST_F(Disk, ALimitOnFileSizeIsAnErrorAndNoSignal) {
    EXPECT_TRUE(passes_in_fork([&] {
        const rlimit limit{mib, mib};
        setrlimit(RLIMIT_FSIZE, &limit);
        EXPECT_FAILS(save(), CISTERN_IO_ERROR, {"ulimit"});
    }));
}

TEST_F(Disk, ASaveKeepsThePermissionsAndTheLinkAtItsPath) {
    namespace fs = std::filesystem;
    write_file(folder / "real", "");
    fs::permissions(folder / "real", fs::perms::owner_read | fs::perms::owner_write);
    fs::create_symlink("real", path);
    ASSERT_OK(save());
    EXPECT_TRUE(fs::is_symlink(path));
    EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
    EXPECT_OK(cistern_checkpoint_inspect((folder / "real").c_str(), nullptr, nullptr, nullptr));
}

TEST_F(Disk, PathsThatAreNoFilesAreRefusedByName) {
    ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
    for (const std::string &bad :
         {folder.path(), folder / "pipe", folder / "missing/file", std::string{}}) {
        EXPECT_FAILS(cistern_pool_save(pool.get(), bad.c_str(), nullptr), CISTERN_IO_ERROR,
                     {bad.c_str()});
        EXPECT_FAILS(cistern_pool_load(pool.get(), bad.c_str(), nullptr, nullptr), CISTERN_IO_ERROR,
                     {bad.c_str()});
    }
    EXPECT_EQ(folder.entry_count(), 1);
}

}  // namespace
}  // namespace cistern::test
