// The host's providers, as the kernel sees them.
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>

#include "test/migration/cargo.hpp"

namespace cistern::test {
namespace {

// A line of /proc/self/smaps for the mapping around ptr, after its name.
std::string mapping_field(const void *ptr, const std::string &name) {
    std::ifstream maps{"/proc/self/smaps"};
    bool is_inside = false;
    for (std::string line; std::getline(maps, line);) {
        if (line[line.find_first_of(":-")] == '-') {
            char *rest = nullptr;
            const uintptr_t begin = std::strtoull(line.c_str(), &rest, 16);
            is_inside =
                begin <= address_of(ptr) && address_of(ptr) < std::strtoull(rest + 1, nullptr, 16);
        } else if (is_inside && line.starts_with(name + ":")) {
            return line.substr(name.size() + 1);
        }
    }
    throw std::runtime_error("no mapping has that address");
}

bool has_flag(const void *ptr, const std::string &flag) {
    return mapping_field(ptr, "VmFlags").find(" " + flag) != std::string::npos;
}

bool is_resident(char *ptr) {
    const auto page_bytes = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
    unsigned char state = 0;
    return mincore(ptr - address_of(ptr) % page_bytes, 1, &state) == 0 && (state & 1) != 0;
}

class Paging : public testing::TestWithParam<std::string> {
protected:
    [[nodiscard]] static std::string spec(const std::string &keys) {
        return "os," + keys + "," + GetParam();
    }
};

TEST_P(Paging, PrefaultsOnlyWhenAsked) {
    for (const std::string keys : {"prefault=on", "prefault=on,shareable", "prefault=off"}) {
        const OpenPool pool{spec(keys)};
        EXPECT_EQ(is_resident(pool.alloc(5 * mib) + 5 * mib - 1), keys != "prefault=off") << keys;
    }
}

TEST_P(Paging, AsksForTransparentHugePagesOrKeepsThemAway) {
    if (try_open(spec("huge_pages=transparent")) == CISTERN_UNSUPPORTED)
        GTEST_SKIP() << cistern_last_error();
    const OpenPool huge{spec("huge_pages=transparent")};
    char *block = huge.alloc_painted(5 * mib, 1);
    EXPECT_TRUE(has_flag(block, "hg"));
    EXPECT_EQ(address_of(block) % huge.provider_info().granularity_bytes, 0U);
    const OpenPool small{spec("huge_pages=never")};
    EXPECT_TRUE(has_flag(small.alloc(5 * mib), "nh"));
}

TEST_P(Paging, GivesExplicitHugePagesOrSaysThatThereAreNone) {
    if (try_open(spec("huge_pages=explicit")) == CISTERN_UNSUPPORTED)
        GTEST_SKIP() << cistern_last_error();
    const OpenPool pool{spec("huge_pages=explicit")};
    void *ptr = nullptr;
    if (const cistern_status status = cistern_alloc(pool.get(), 3 * mib, 0, &ptr);
        status != CISTERN_OK) {
        EXPECT_FAILS(status, CISTERN_OUT_OF_MEMORY, {"nr_hugepages"});
        EXPECT_EQ(pool.stats().held_bytes, 0U);
        GTEST_SKIP() << "this machine has set no huge pages aside";
    }
    paint(ptr, 3 * mib, 1);
    EXPECT_TRUE(has_flag(ptr, "ht"));
}

TEST_P(Paging, LocksUpToTheLimit) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    GTEST_SKIP() << "the sanitizers make mlock do nothing";
#endif
    EXPECT_TRUE(passes_in_fork([] {
        const rlimit limit{4 * mib, 4 * mib};
        if (setrlimit(RLIMIT_MEMLOCK, &limit) != 0 || (geteuid() == 0 && seteuid(65534) != 0))
            return;
        const OpenPool pool{spec("lock=on")};
        char *block = pool.alloc(mib);
        EXPECT_TRUE(has_flag(block, "lo"));
        EXPECT_TRUE(is_resident(block));
        void *ptr = nullptr;
        EXPECT_FAILS(cistern_alloc(pool.get(), 8 * mib, 0, &ptr), CISTERN_OUT_OF_MEMORY,
                     {"ulimit -l"});
        require(cistern_free(block));
        EXPECT_EQ(pool.held_after_trim(), 0U);
        EXPECT_TRUE(has_flag(pool.alloc(3 * mib), "lo"));
    }));
}

INSTANTIATE_TEST_SUITE_P(, Paging, testing::Values("pool=heap", "pool=direct"));

TEST(HostKeys, ThatMakeNoSenseAreRefusedWithTheReason) {
    EXPECT_INVALID(try_open("os,huge_page_size=2M"), {"huge_pages=explicit"});
    EXPECT_FAILS(try_open("os,huge_pages=explicit,huge_page_size=3M"), CISTERN_UNSUPPORTED,
                 {"3.0 MiB"});
    EXPECT_FAILS(try_open("os,huge_pages=explicit,shareable"), CISTERN_UNSUPPORTED, {"private"});
    EXPECT_INVALID(try_open("os,size=1G"), {"limit"});
    EXPECT_INVALID(try_open("os,shm_name=../x,size=1M"), {"shm_name"});
    EXPECT_INVALID(try_open("os,path=/tmp"), {"path"});
    EXPECT_INVALID(try_open("file"), {"path="});
    EXPECT_INVALID(try_open("file,path=/dev/null,size=1M"), {"not a regular file"});
    EXPECT_FAILS(try_open("file,path=/no/such/file,size=1M"), CISTERN_IO_ERROR, {"/no/such/file"});
    for (const char *keys :
         {"", ",size=1M", ",address=4096", ",address=0x12g,size=1M", ",address=-1,size=1M"})
        EXPECT_INVALID(try_open(std::string{"fixed"} + keys), {"needs a buffer"});
    EXPECT_INVALID(try_open("fixed,address=0xffffffffffff0000,size=1M"), {"address space"});
    EXPECT_INVALID(try_open("fixed,address=4097,size=4096"), {"4096 bytes"});
    EXPECT_FAILS(try_open("fixed,address=4096,size=1M,shareable"), CISTERN_UNSUPPORTED,
                 {"caller's buffer"});
}

class File : public testing::Test {
protected:
    [[nodiscard]] std::string spec(const std::string &keys = "") const {
        return "file,path=" + path + keys;
    }

    const Folder folder;
    const std::string path = folder / "memory";
};

TEST_F(File, KeepsItsContentsAndItsLengthWhenItIsOpenedAgain) {
    EXPECT_INVALID(try_open(spec()), {"does not exist", "give a size"});
    EXPECT_EQ(folder.entry_count(), 0);
    OpenPool{spec(",size=8M")}.alloc_painted(mib, 7);
    for (const auto &[keys, length] :
         {std::pair{"", 8 * mib}, {",size=2M", 8 * mib}, {",size=9M,prefault=on", 9 * mib}}) {
        const OpenPool pool{spec(keys)};
        EXPECT_TRUE(holds(pool.alloc(mib), mib, 7)) << keys;
        EXPECT_EQ(std::filesystem::file_size(path), length);
    }
    EXPECT_EQ(file_bytes(path).substr(0, mib), std::string(mib, 7));
}

TEST_F(File, IsNeitherMadeNorExtendedByASpecThatIsRefused) {
    const OpenPool named{"os,name=taken"};
    const auto refuse_all = [&] {
        for (const char *keys : {",limit=1", ",slab_limit=5", ",name=taken", ",ipc_timeout_ms=0"})
            EXPECT_INVALID(try_open(spec(",size=1MiB") + keys));
        EXPECT_NE(try_open(spec(",size=8000T")), CISTERN_OK);
        EXPECT_INVALID(try_open(spec(",size=1")));
    };
    refuse_all();
    EXPECT_EQ(folder.entry_count(), 0);
    write_file(path, "short");
    refuse_all();
    EXPECT_EQ(file_bytes(path), "short");
}

TEST_F(File, ServesOnePoolAtATimeAndOthersThroughHandles) {
    const OpenPool pool{spec(",size=8M,shareable,name=file")};
    pool.alloc(3 * mib);
    EXPECT_EQ(OpenPool{spec(",size=8M,shareable,name=file")}.get(), pool.get());
    void *refused = nullptr;
    EXPECT_FAILS(cistern_alloc(OpenPool{spec()}.get(), 1, 0, &refused), CISTERN_BUSY,
                 {"another pool"});
    char *block = pool.alloc_painted(3 * mib, 1);
    cistern_ipc_handle handle{};
    require(cistern_ipc_export(block + 100, &handle));
    EXPECT_TRUE(passes_in_fork([&] {
        const OpenPool importer{"os"};
        void *ptr = nullptr;
        require(cistern_ipc_open(importer.get(), &handle, &ptr));
        paint(ptr, 8, 2);
        require(cistern_ipc_close(ptr));
    }));
    EXPECT_TRUE(holds(block, 100, 1));
    EXPECT_TRUE(holds(block + 100, 8, 2));
}

TEST_F(File, ThatOutgrowsTheAddressSpaceIsOutOfMemoryAndKeepsItsLength) {
    (void)OpenPool{spec(",size=8M")};
    EXPECT_FAILS(try_open(spec(",size=" + std::to_string(size_t{1} << 61))), CISTERN_OUT_OF_MEMORY,
                 {"cannot map"});
    EXPECT_EQ(std::filesystem::file_size(path), 8 * mib);
}

TEST_F(File, InAFolderHasNoNameAndEndsAtItsSize) {
    const OpenPool pool{"file,size=4M,path=" + folder.path()};
    EXPECT_EQ(pool.exhaust(mib).size(), 4U);
    EXPECT_EQ(folder.entry_count(), 0);
}

TEST_F(File, OnAFullDiskRefusesTheAllocation) {
    const auto mounts_a_small_disk = [&] {
        return unshare(CLONE_NEWNS) == 0 &&
               mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
               mount("none", folder.path().c_str(), "tmpfs", 0, "size=5m") == 0;
    };
    if (!passes_in_fork([&] { _exit(mounts_a_small_disk() ? 0 : 1); }))
        GTEST_SKIP() << "it takes the right to mount";
    EXPECT_TRUE(passes_in_fork([&] {
        ASSERT_TRUE(mounts_a_small_disk());
        const OpenPool pool{spec(",size=1G")};
        const std::vector blocks = pool.exhaust(mib);
        EXPECT_FAILS(CISTERN_OUT_OF_MEMORY, CISTERN_OUT_OF_MEMORY, {"No space"});
        EXPECT_EQ(blocks.size(), 5U);
        for (char *block : blocks) paint(block, mib, 1);
    }));
}

TEST(NamedSharedMemory, IsWhatOtherProgramsOpenByThatName) {
    const std::string name = "cistern-test-" + std::to_string(getpid());
    {
        const OpenPool pool{"os,size=1M,shm_name=/" + name};
        pool.alloc_painted(100 * kib, 9);
        EXPECT_EQ(file_bytes("/dev/shm/" + name).substr(0, 100 * kib), std::string(100 * kib, 9));
    }
    EXPECT_TRUE(std::filesystem::remove("/dev/shm/" + name));
}

std::string on_buffer(const void *buffer, size_t size, const std::string &keys = "") {
    return "fixed,address=" + std::to_string(address_of(buffer)) + ",size=" + std::to_string(size) +
           keys;
}

TEST(Fixed, StaysInsideASmallUnalignedBuffer) {
    std::vector<char> buffer(100'000);
    for (const char *keys : {",pool=heap", ",pool=arena", ",pool=direct"}) {
        const OpenPool pool{on_buffer(&buffer[1], buffer.size() - 1, keys)};
        for (const size_t size : {10U, 100U, 1000U, 10'000U}) pool.alloc(size);
        const std::vector blocks = pool.exhaust(500);
        EXPECT_GT(blocks.size(), 100U) << keys;
        for (char *block : blocks)
            EXPECT_LE(address_of(block) - address_of(&buffer[1]), buffer.size() - 501);
        require(cistern_pool_reset(pool.get()));
        EXPECT_NE(pool.alloc(96 * kib), nullptr);
    }
}

TEST(Fixed, LetsABlockOfOnePoolBackAnother) {
    const OpenPool outer{"os"};
    char *block = outer.alloc(8 * mib);
    {
        const OpenPool inner{on_buffer(block, 8 * mib, ",pool=arena")};
        const Cargo cargo{inner, 20, mib};
        EXPECT_TRUE(cargo.is_whole_in(inner));
        EXPECT_EQ(outer.stats().live_blocks, 1U);
        EXPECT_FAILS(cistern_pool_suspend(outer.get(), nullptr), CISTERN_BUSY, {"another pool"});
    }
    EXPECT_EQ(block_at(block + 5).pool, outer.get());
    EXPECT_OK(cistern_free(block));
}

TEST(Arena, BumpsAndAfterAResetGivesTheSameAddressesAgain) {
    const OpenPool pool{"os,pool=arena"};
    const auto fill = [&] {
        std::vector blocks = pool.alloc_many(5000, 1000);
        blocks.push_back(pool.alloc(3 * mib));
        blocks.push_back(pool.alloc(1, 4 * kib));
        return blocks;
    };
    const std::vector blocks = fill();
    EXPECT_EQ(blocks[1], blocks[0] + 1008);
    const size_t held = pool.stats().held_bytes;
    require(cistern_pool_reset(pool.get()));
    EXPECT_FALSE(is_live(blocks[1]));
    EXPECT_EQ(fill(), blocks);
    EXPECT_EQ(pool.stats().held_bytes, held);
}

TEST(Arena, GivesBackAChunkThatWasCutShortOnceItIsOutgrown) {
    const OpenPool pool{"os,pool=arena,limit=1M"};
    char *large = pool.alloc(mib - 4 * kib);
    char *small = pool.alloc(1);
    free_all({small, large, pool.alloc(100)});
    require(cistern_free(pool.alloc(8 * kib)));
    EXPECT_EQ(pool.held_after_trim(), 0U);
}

TEST(Arena, MigratesWithEachBlocksAlignment) {
    const OpenPool arena{"os,pool=arena"};
    const OpenPool heap{"os"};
    Cargo cargo{arena};
    cargo.free_every_other();
    const Cargo moved = cargo.after(migrated(arena, heap));
    EXPECT_TRUE(moved.is_whole_in(heap));
    EXPECT_TRUE(moved.after(migrated(heap, arena)).is_whole_in(arena));
}

}  // namespace
}  // namespace cistern::test
