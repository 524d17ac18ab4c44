// The pool in a program whose own malloc is jemalloc.
#include <jemalloc/jemalloc.h>

#include <sstream>

#include "pools/jemalloc/api.hpp"
#include "test/support/open_pool.hpp"

namespace cistern::test {
namespace {

using jemalloc::ExtentHooks;

static_assert(sizeof(ExtentHooks) == sizeof(extent_hooks_t));
static_assert(offsetof(ExtentHooks, alloc) == offsetof(extent_hooks_t, alloc));
static_assert(offsetof(ExtentHooks, dalloc) == offsetof(extent_hooks_t, dalloc));
static_assert(offsetof(ExtentHooks, destroy) == offsetof(extent_hooks_t, destroy));
static_assert(offsetof(ExtentHooks, split) == offsetof(extent_hooks_t, split));
static_assert(offsetof(ExtentHooks, merge) == offsetof(extent_hooks_t, merge));
static_assert(jemalloc::align_flag(4096) == MALLOCX_LG_ALIGN(12));
static_assert(jemalloc::arena_flag(7) == MALLOCX_ARENA(7));
static_assert(jemalloc::cache_flag(7) == MALLOCX_TCACHE(7));
static_assert(jemalloc::no_cache_flag == MALLOCX_TCACHE_NONE);

unsigned arena_of(void *ptr) {
    unsigned arena = 0;
    size_t size = sizeof arena;
    EXPECT_EQ(mallctl("arenas.lookup", &arena, &size, &ptr, sizeof ptr), 0);
    return arena;
}

TEST(JemallocLinked, GivesBlocksOfArenasOfItsOwnAndNoneToMalloc) {
    const OpenPool pool{"os,pool=jemalloc"};
    for (size_t size = 16; size <= 64 * mib; size += size / 3) {
        char *block = pool.alloc(size);
        EXPECT_EQ(sallocx(block, 0), block_at(block).size);
        const unsigned arena = arena_of(block);
        ASSERT_OK(cistern_free(block));
        void *plain = mallocx(size, 0);
        EXPECT_NE(arena_of(plain), arena);
        EXPECT_EQ(cistern_pool_of(plain), nullptr);
        dallocx(plain, 0);
    }
}

TEST(JemallocLinked, ServesMostCallsFromAThreadsCache) {
    const OpenPool pool{"os,pool=jemalloc"};
    const std::string name =
        "stats.arenas." + std::to_string(arena_of(pool.alloc(64))) + ".small.nmalloc";
    for (int round = 0; round < 500; ++round) free_all(pool.alloc_many(20, 64));
    uint64_t count = 1;
    size_t size = sizeof count;
    ASSERT_EQ(mallctl("epoch", nullptr, nullptr, &count, size), 0);
    if (mallctl(name.c_str(), &count, &size, nullptr, 0) != 0) GTEST_SKIP() << "no statistics";
    EXPECT_GT(count, 0U);
    EXPECT_LT(count, 1000U);
}

TEST(JemallocLinked, WorksInABufferFromMalloc) {
    void *buffer = mallocx(8 * mib, MALLOCX_LG_ALIGN(12));
    std::ostringstream spec;
    spec << "fixed,pool=jemalloc,size=8MiB,address=" << buffer;
    EXPECT_GT(OpenPool{spec.str()}.exhaust(4 * kib).size(), 1800U);
    EXPECT_EQ(sallocx(buffer, 0), 8 * mib);
    dallocx(buffer, 0);
}

}  // namespace
}  // namespace cistern::test
