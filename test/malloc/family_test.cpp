// libcistern_malloc, which is preloaded into this program.
#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <fstream>
#include <mutex>
#include <random>

#include "test/support/child.hpp"

// NOLINTBEGIN(clang-analyzer-unix.Malloc,clang-analyzer-optin.portability.UnixAPI)
namespace cistern::test {
namespace {

constexpr size_t mib = size_t{1} << 20;

size_t in_glibc() {
#if __GLIBC_PREREQ(2, 33)
    const auto counts = mallinfo2();
#else
    const auto counts = mallinfo();
#endif
    return static_cast<size_t>(counts.uordblks) + static_cast<size_t>(counts.hblkhd);
}

// glibc counts what it has given out, so a block that is not counted is the pool's.
template <typename Allocate>
bool comes_from_pool(Allocate allocate) {
    std::free(allocate());
    std::array<void *, 16> blocks{};
    const size_t before = in_glibc();
    for (void *&block : blocks) block = allocate();
    const bool is_counted = in_glibc() - before >= 8 * malloc_usable_size(blocks[0]);
    for (void *block : blocks) std::free(block);
    return !is_counted && blocks.back() != nullptr;
}

size_t resident_bytes() {
    size_t pages = 0;
    std::ifstream{"/proc/self/statm"} >> pages >> pages;
    return pages * static_cast<size_t>(getpagesize());
}

TEST(Preload, ServesTheWholeFamilyAndOperatorNew) {
    constexpr size_t size = 5000;
    constexpr std::align_val_t wide{256};
    void *(*const forms[])() = {[] { return malloc(size); },
                                [] { return calloc(size, 1); },
                                [] { return realloc(nullptr, size); },
                                [] { return reallocarray(malloc(1), size, 1); },
                                [] { return memalign(64, size); },
                                [] { return aligned_alloc(8, size); },
                                [] { return valloc(size); },
                                [] { return pvalloc(size); },
                                [] { return operator new(size); },
                                [] { return operator new[](size, std::nothrow); },
                                [] { return operator new(size, wide); },
                                [] {
                                    void *ptr = nullptr;
                                    return posix_memalign(&ptr, 64, size) == 0 ? ptr : nullptr;
                                }};
    for (const auto &form : forms) EXPECT_TRUE(comes_from_pool(form)) << &form - forms;
}

TEST(Preload, AnswersEdgeCasesAsGlibcDoes) {
    const volatile size_t huge = SIZE_MAX;
    void *ptr = malloc(0);
    ASSERT_NE(ptr, nullptr);
    for (const auto &refused : std::initializer_list<std::function<void *()>>{
             [&] { return malloc(huge); }, [&] { return malloc(huge / 8); },
             [&] { return calloc(huge / 2, 4); }, [&] { return realloc(ptr, huge - 1); },
             [&] { return reallocarray(ptr, huge / 2, 4); }, [&] { return pvalloc(huge); }}) {
        errno = 0;
        EXPECT_EQ(refused(), nullptr);
        EXPECT_EQ(errno, ENOMEM);
    }
    EXPECT_THROW(operator delete(operator new(huge / 8)), std::bad_alloc);
    EXPECT_EQ(posix_memalign(&ptr, 24, 8), EINVAL);
    EXPECT_EQ(malloc_usable_size(nullptr), 0U);
    errno = EINTR;
    EXPECT_EQ(realloc(ptr, 0), nullptr);
    EXPECT_EQ(errno, EINTR);
}

TEST(Preload, KeepsContentsZeroesAndAligns) {
    std::minstd_rand random{1};
    std::array<std::pair<char *, size_t>, 8> blocks{};
    for (int step = 0; step < 600; ++step) {
        auto &[block, size] = blocks[random() % blocks.size()];
        const size_t next = 1 + random() % (size_t{16} << random() % 20);
        if (step % 3 == 0) {
            free(block);
            block = static_cast<char *>(calloc(next, 1));
            ASSERT_TRUE(std::string_view(block, next) == std::string(next, 0));
        } else {
            block = static_cast<char *>(realloc(block, next));
            size = std::min(size, next);
            ASSERT_TRUE(std::string_view(block, size) == std::string(size, 'x'));
        }
        ASSERT_GE(malloc_usable_size(block), next);
        std::memset(block, 'x', size = next);
        const size_t alignment = size_t{8} << step % 20;
        void *aligned = aligned_alloc(alignment, next);
        ASSERT_EQ(reinterpret_cast<uintptr_t>(aligned) % alignment, 0U);
        free(aligned);
    }
    for (const auto &[block, size] : blocks) free(block);
}

TEST(Preload, KeepsUntouchedAndTrimmedMemoryOutOfRam) {
    malloc_trim(0);
    const size_t before = resident_bytes();
    auto *block = static_cast<char *>(calloc(64, mib));
    EXPECT_LT(resident_bytes(), before + 16 * mib);
    std::memset(block, 1, 64 * mib);
    block = static_cast<char *>(realloc(block, 128 * mib));
    EXPECT_LT(resident_bytes(), before + 80 * mib);
    free(block);
    EXPECT_LT(resident_bytes(), before + 16 * mib);
    std::vector<std::string> small(32 * 1024, std::string(1000, 'x'));
    small.clear();
    EXPECT_EQ(malloc_trim(0), 1);
    EXPECT_LT(resident_bytes(), before + 16 * mib);
}

TEST(Preload, EndsAProgramThatFreesTwice) {
    testing::GTEST_FLAG(death_test_style) = "threadsafe";
    void *volatile block = malloc(3000);
    EXPECT_DEATH((free(block), free(block)), "freed already");
    void *volatile inside = static_cast<char *>(block) + 16;
    EXPECT_DEATH(free(inside), "block's start");
    free(block);
}

TEST(Preload, ForksWhileAThreadAllocatesUnderALockThatAHandlerTakes) {
    static std::mutex lock;
    const auto unlock = [] {
        free(malloc(mib));
        lock.unlock();
    };
    ASSERT_EQ(pthread_atfork([] { lock.lock(); }, unlock, unlock), 0);
    const auto work = [] {
        for (size_t size = 1; size < 8 * mib; size *= 2) {
            const std::lock_guard held{lock};
            free(malloc(size));
        }
        std::this_thread::yield();
    };
    const Background busy{work};
    const Background passing{[&] { on_another_thread(work); }};
    for (int round = 0; round < 50; ++round) ASSERT_TRUE(passes_in_fork(work));
}

TEST(Preload, LeavesBlocksUnderTheThresholdToGlibc) {
    const VariableScope threshold{"CISTERN_MALLOC_THRESHOLD", "64KiB"};
    expect_in_fresh_process([] {
        EXPECT_FALSE(comes_from_pool([] { return malloc(65535); }));
        EXPECT_TRUE(comes_from_pool([] { return malloc(65536); }));
        EXPECT_TRUE(comes_from_pool([] { return realloc(malloc(10), mib); }));
        auto *text = static_cast<char *>(realloc(realloc(strdup("kept"), mib), 10));
        EXPECT_STREQ(text, "kept");
        free(text);
    });
}

TEST(Preload, UsesThePoolThatIsNamed) {
    const VariableScope spec{"CISTERN_MALLOC", "os,limit=64MiB,prefault=on"};
    expect_in_fresh_process([] {
        const size_t before = resident_bytes();
        EXPECT_NE(malloc(32 * mib), nullptr);
        EXPECT_GT(resident_bytes(), before + 24 * mib);
        EXPECT_EQ(malloc(40 * mib), nullptr);
    });
}

TEST(Preload, LeavesAddressesToTheProgramAndASparseBlockSparse) {
    expect_in_fresh_process([] {
        size_t pages = 0;
        std::ifstream{"/proc/self/statm"} >> pages;
        EXPECT_LT(pages * static_cast<size_t>(getpagesize()), 256 * mib);
        char *block = nullptr;
        for (size_t size = mib; size <= 256 * mib; size += 5 * mib)
            (block = static_cast<char *>(realloc(block, size)))[size - 1] = 1;
        EXPECT_EQ(block[6 * mib - 1], 1);
        EXPECT_LT(resident_bytes(), 64 * mib);
    });
}

TEST(Preload, GivesAddressesBackAsBlocksAreFreed) {
    expect_in_fresh_process([] {
        const rlimit limit{2048 * mib, 2048 * mib};
        ASSERT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
        for (size_t size = mib; size < 1800 * mib; size += size / 8) {
            void *block = malloc(size);
            ASSERT_NE(block, nullptr) << size;
            free(block);
        }
        std::array<void *, 100> blocks{};
        for (void *&block : blocks) ASSERT_NE(block = malloc(16 * mib), nullptr);
        for (void *block : blocks) free(block);
        EXPECT_NE(mmap(nullptr, 1700 * mib, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                  MAP_FAILED);
    });
}

TEST(Preload, TellsAKeyFromTheSameWordInAValue) {
    for (const auto &[text, usable] :
         {std::pair{"os,name=slab_limit", 9216U}, {"os, Slab_Limit = 64K", 10240U}}) {
        const VariableScope spec{"CISTERN_MALLOC", text};
        expect_in_fresh_process(
            [size = usable] { EXPECT_EQ(malloc_usable_size(malloc(9000)), size); });
    }
}

TEST(Preload, SaysWhyItRefusesASettingAndLeavesMallocToGlibc) {
    constexpr const char *cases[][3]{
        {"CISTERN_MALLOC", "os,shareable", "shared mapping"},
        {"CISTERN_MALLOC", "file,path=/tmp,size=1GiB", "shared mapping"},
        {"CISTERN_MALLOC", "os,limt=1GiB", "limit"},
        {"CISTERN_MALLOC_THRESHOLD", "large", "must be a size"}};
    for (const auto &[name, value, cause] : cases) {
        const VariableScope setting{name, value};
        expect_in_fresh_process([] { EXPECT_FALSE(comes_from_pool([] { return malloc(mib); })); },
                                cause);
    }
}

}  // namespace
}  // namespace cistern::test
// NOLINTEND(clang-analyzer-unix.Malloc,clang-analyzer-optin.portability.UnixAPI)
