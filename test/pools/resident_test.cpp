// Which of a host pool's pages are in RAM.
#include <cistern/region.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "test/support/open_pool.hpp"

namespace cistern::test {
namespace {

// Of the system's pages that lie wholly in the range.
size_t resident_bytes(const void *base, size_t size) {
    const auto page_bytes = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    const uintptr_t first = (address_of(base) + page_bytes - 1) / page_bytes;
    std::vector<unsigned char> pages((address_of(base) + size) / page_bytes - first);
    if (mincore(reinterpret_cast<void *>(first * page_bytes), pages.size() * page_bytes,
                pages.data()) != 0)
        return 0;
    return page_bytes * static_cast<size_t>(
                            std::ranges::count_if(pages, [](int page) { return (page & 1) != 0; }));
}

// Seven of every eight, which are returned.
std::vector<char *> write_and_free_most(const OpenPool &pool, size_t size,
                                        std::vector<char *> &kept) {
    std::vector<char *> freed;
    for (char *block : pool.alloc_many(64, size)) {
        std::memset(block, 1, size);
        ((kept.size() + freed.size()) % 8 == 0 ? kept : freed).push_back(block);
    }
    free_all(freed);
    return freed;
}

TEST(HostTrim, GivesBackThePagesInsideHoles) {
    for (const char *spec : {"os", "os,backing=native"}) {
        for (const size_t size : {16 * kib, 64 * kib, 100 * kib + 256, 256 * kib}) {
            const OpenPool pool{spec};
            std::vector<char *> kept;
            const std::vector<char *> freed = write_and_free_most(pool, size, kept);
            require(cistern_pool_trim(pool.get(), 0));
            for (const char *block : freed)
                EXPECT_EQ(resident_bytes(block, size), 0U) << spec << size;
            for (const char *block : kept) EXPECT_TRUE(holds(block, size, 1));
        }
    }
}

TEST(HostTrim, KeepsThePagesThatAreToStayOrThatANetworkMayKnow) {
    constexpr size_t size = 128 * kib;
    for (const std::string spec : {"os,prefault=on", "os"}) {
        const OpenPool pool{spec};
        std::vector<char *> kept;
        const std::vector<char *> freed = write_and_free_most(pool, size, kept);
        auto region = sized<cistern_region_info>();
        if (spec == "os") require(cistern_region_query(kept.front(), &region));
        require(cistern_pool_trim(pool.get(), 0));
        EXPECT_EQ(resident_bytes(freed.front(), size), size) << spec;
    }
}

TEST(HostIdleLimit, FindsTheHolesWithAPageBehindManyOfTheSameSizeWithNone) {
    constexpr size_t size = 5 * mib / 2;
    constexpr size_t page = 2 * mib;
    const OpenPool pool{"os,idle_limit=256MiB,reserve=4GiB"};
    std::vector<char *> with_page;
    std::vector<char *> without;
    const std::vector<char *> blocks = pool.alloc_many(1200, size);
    for (size_t index = 0; index < blocks.size(); index += 3) {
        const size_t lead = (page - static_cast<size_t>(blocks[index] - blocks[0]) % page) % page;
        const bool has_page = lead + page <= size;
        (has_page ? with_page : without).push_back(blocks[index]);
    }
    ASSERT_GE(std::min(with_page.size(), without.size()), 80U);
    free_all({with_page.begin(), with_page.begin() + 80});
    free_all({without.begin(), without.begin() + 70});
    const cistern_stats stats = pool.stats();
    EXPECT_LE(stats.held_bytes - stats.live_bytes, 256 * mib);
    require(cistern_pool_reset(pool.get()));
}

TEST(HostZeroes, TouchNoFreshPageAndWipeEveryOldOne) {
    constexpr size_t size = 64 * mib + 100;
    for (const char *spec : {"os,huge_pages=never", "os,huge_pages=never,pool=direct"}) {
        const OpenPool pool{spec};
        void *block = nullptr;
        ASSERT_OK(cistern_alloc_zeroed(pool.get(), size, 0, &block));
        EXPECT_LT(resident_bytes(block, size), mib) << spec;
        for (size_t at = 0; at < size; at += 777'777) static_cast<char *>(block)[at] = 1;
        static_cast<char *>(block)[size - 1] = 1;
        require(cistern_free(block));
        ASSERT_OK(cistern_alloc_zeroed(pool.get(), size, 0, &block));
        EXPECT_TRUE(holds(block, size, 0)) << spec;
    }
}

}  // namespace
}  // namespace cistern::test
