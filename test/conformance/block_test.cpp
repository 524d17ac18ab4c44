// Allocating, freeing and looking up blocks.
#include <cstring>
#include <map>

#include "test/conformance/fixture.hpp"

namespace cistern::test {
namespace {

TEST_P(EveryPool, GivesBlocksOfAnySizeThatDoNotOverlap) {
    std::vector<size_t> sizes{plenty_bytes() / 2 + 1};
    for (size_t power = 2; power <= 2 * mib; power *= 2) {
        sizes.insert(sizes.end(), {power - 1, power, power + 1, power + power / 3});
    }
    std::map<char *, size_t> usable;
    for (const size_t size : sizes) {
        char *block = pool->alloc(size);
        EXPECT_EQ(address_of(block) % default_alignment(), 0U) << size;
        EXPECT_TRUE(usable.emplace(block, block_at(block).size).second) << size;
        EXPECT_GE(usable[block], size);
        paint(block, usable[block], static_cast<unsigned char>(address_of(block) % 251));
    }
    uintptr_t previous_end = 0;
    for (const auto &[block, size] : usable) {
        EXPECT_GE(address_of(block), previous_end);
        previous_end = address_of(block) + size;
        EXPECT_TRUE(holds(block, size, static_cast<unsigned char>(address_of(block) % 251)));
        EXPECT_OK(cistern_free(block));
    }
}

TEST_P(EveryPool, GivesMemoryOfItsKind) {
    char *block = pool->alloc(1000);
    const cistern_block_info info = block_at(block);
    EXPECT_EQ(info.pool, pool->get());
    EXPECT_EQ(info.kind, kind);
    EXPECT_EQ(info.device, kind == CISTERN_MEMORY_HOST || kind == CISTERN_MEMORY_PINNED ? -1 : 0);
    if (kind == CISTERN_MEMORY_DEVICE) return;
    std::memset(block, 7, 1000);
    EXPECT_TRUE(holds(block, 1000, 7));
}

TEST_P(EveryPool, OwnsUpToItsAddressesAndNoOthers) {
    char *block = pool->alloc(1000);
    EXPECT_EQ(cistern_pool_of(block + 999), pool->get());
    EXPECT_EQ(cistern_pool_of(&kind), nullptr);
    EXPECT_EQ(cistern_pool_of(nullptr), nullptr);
    pool.reset();
    EXPECT_EQ(cistern_pool_of(block), nullptr);
}

TEST_P(EveryPool, HonoursEveryAlignment) {
    pool->alloc(1);
    const size_t largest = kind == CISTERN_MEMORY_MANAGED ? plenty_bytes() : 64 * mib;
    for (size_t alignment = 1; alignment <= largest; alignment *= 2) {
        for (const size_t size : {size_t{24}, 3 * kib, 70 * kib}) {
            if (alignment > 4 * mib && size != 3 * kib) continue;
            SCOPED_TRACE(testing::Message() << size << " bytes aligned to " << alignment);
            const std::vector blocks{pool->alloc(size, alignment), pool->alloc(size, alignment)};
            for (char *block : blocks) {
                EXPECT_EQ(address_of(block) % std::max(alignment, default_alignment()), 0U);
                EXPECT_EQ(block_at(block + size - 1).base, block);
                paint(block, size, 1);
            }
            free_all(blocks);
        }
    }
}

TEST_P(EveryPool, RefusesAnAlignmentThatIsNoPowerOfTwo) {
    for (const size_t alignment : {size_t{3}, size_t{24}, 4 * kib + 1, SIZE_MAX}) {
        void *ptr = &kind;
        EXPECT_INVALID(cistern_alloc(pool->get(), 100, alignment, &ptr), {"alignment"});
        EXPECT_EQ(ptr, nullptr);
    }
}

// Every way to ask for a new block.
using Allocate = cistern_status (*)(cistern_pool *, size_t, size_t, void **);
constexpr Allocate every_form[]{cistern_alloc, cistern_alloc_zeroed,
                                [](cistern_pool *from, size_t size, size_t alignment, void **ptr) {
                                    return cistern_alloc_async(from, size, alignment,
                                                               default_stream(), ptr);
                                }};

TEST_P(EveryPool, GivesNullForNoBytes) {
    for (const Allocate allocate : every_form) {
        void *ptr = &kind;
        EXPECT_OK(allocate(pool->get(), 0, 4 * kib, &ptr));
        EXPECT_EQ(ptr, nullptr);
    }
    EXPECT_EQ(pool->stats().held_bytes, 0U);
}

TEST_P(EveryPool, RefusesSizesThatWouldWrapAround) {
    // Without a limit, a driver may promise managed memory that does not exist.
    if (kind == CISTERN_MEMORY_MANAGED || kind == CISTERN_MEMORY_PINNED) limit_to(plenty_bytes());
    char *kept = pool->alloc_painted(1000, 5);
    const std::pair<size_t, size_t> requests[]{{SIZE_MAX, 0},
                                               {SIZE_MAX - 15, 0},
                                               {SIZE_MAX - 4 * kib, 8 * kib},
                                               {SIZE_MAX - mib, 2 * mib},
                                               {SIZE_MAX / 2 + 1, SIZE_MAX / 2 + 1},
                                               {SIZE_MAX / 4, 0},
                                               {SIZE_MAX / 4, SIZE_MAX / 8 + 1},
                                               {SIZE_MAX / 16, 0},
                                               {1, SIZE_MAX / 2 + 1},
                                               {1, SIZE_MAX / 8 + 1}};
    for (const auto &[size, alignment] : requests) {
        for (const Allocate allocate : every_form) {
            void *ptr = &kind;
            const cistern_status status = allocate(pool->get(), size, alignment, &ptr);
            EXPECT_TRUE(invalid(status) || failed(status, CISTERN_OUT_OF_MEMORY))
                << size << " aligned to " << alignment << ": " << succeeded(status).message();
            EXPECT_EQ(ptr, nullptr);
        }
    }
    EXPECT_EQ(pool->stats().live_blocks, 1U);
    EXPECT_TRUE(holds(kept, 1000, 5));
    EXPECT_OK(cistern_free(pool->alloc(mib)));
}

TEST_P(EveryPool, RefusesASecondFreeAndKeepsOtherBlocksIntact) {
    for (const size_t size : small_and_large) {
        char *before = pool->alloc_painted(size, 1);
        char *freed = pool->alloc(size);
        char *after = pool->alloc_painted(size, 2);
        ASSERT_OK(cistern_free(freed));
        EXPECT_FAILS(cistern_free(freed), CISTERN_UNKNOWN_POINTER);
        EXPECT_FAILS(cistern_free_async(freed, default_stream()), CISTERN_UNKNOWN_POINTER);
        EXPECT_FAILS(cistern_record_stream(freed, default_stream()), CISTERN_UNKNOWN_POINTER);
        EXPECT_EQ(pool->stats().live_blocks, 2U);

        char *first = pool->alloc_painted(size, 3);
        char *second = pool->alloc_painted(size, 4);
        EXPECT_TRUE(holds(first, size, 3));
        EXPECT_TRUE(holds(before, size, 1));
        EXPECT_TRUE(holds(after, size, 2));
        ASSERT_OK(cistern_free_async(first, default_stream()));
        EXPECT_FAILS(cistern_free(first), CISTERN_UNKNOWN_POINTER);
        free_all({before, after, second});
    }
}

TEST_P(EveryPool, RefusesToFreeTheInsideOfABlock) {
    for (const size_t size : small_and_large) {
        char *block = pool->alloc_painted(size, 1);
        for (const size_t offset : {size_t{1}, size_t{16}, size_t{256}, size / 2, size - 1}) {
            void *inside = block + offset;
            EXPECT_FAILS(cistern_free(inside), CISTERN_UNKNOWN_POINTER);
            EXPECT_FAILS(cistern_free_async(inside, default_stream()), CISTERN_UNKNOWN_POINTER);
            EXPECT_FAILS(cistern_realloc(pool->get(), 10, 0, &inside), CISTERN_UNKNOWN_POINTER);
        }
        char *next = pool->alloc_painted(size, 2);
        EXPECT_TRUE(holds(block, size, 1));
        free_all({block, next});
    }
    EXPECT_EQ(pool->stats().live_blocks, 0U);
}

TEST_P(EveryPool, RefusesToFreeABlockThatItNeverGaveOut) {
    for (const size_t size : small_and_large) {
        char *block = pool->alloc(size);
        const size_t usable = block_at(block).size;
        const auto address = reinterpret_cast<uintptr_t>(block);
        for (const uintptr_t other : {address - usable, address + usable, address + 5 * usable}) {
            auto *neighbour = reinterpret_cast<char *>(other);
            EXPECT_FALSE(is_live(neighbour));
            EXPECT_FAILS(cistern_free(neighbour), CISTERN_UNKNOWN_POINTER);
        }
        EXPECT_OK(cistern_free(block));
    }
}

TEST_P(EveryPool, DescribesTheBlockAroundAnAddressUntilItIsFreed) {
    for (const size_t size : {size_t{1}, size_t{700}, 64 * kib, 64 * kib + 1, plenty_bytes() / 2}) {
        const std::vector blocks = pool->alloc_many(3, size);
        char *block = blocks[1];
        const size_t usable = block_at(block).size;
        EXPECT_LE(usable, size + size / 2 + 64 * kib) << "that is a slab's size, not a block's";
        const size_t offsets[]{0, 1, usable / 2, usable - 1};
        for (const size_t offset : offsets) {
            EXPECT_EQ(block_at(block + offset).base, block);
            EXPECT_EQ(block_at(block + offset).size, usable);
        }
        ASSERT_OK(cistern_free(block));
        for (const size_t offset : offsets) EXPECT_FALSE(is_live(block + offset)) << size;
        free_all({blocks[0], blocks[2]});
    }
}

TEST_P(EveryPool, ZeroesTheWholeOfAReusedBlock) {
    for (const size_t size : {size_t{1}, size_t{1001}, 300 * kib + 1}) {
        char *dirty = pool->alloc(size);
        paint(dirty, block_at(dirty).size, 0xff);
        ASSERT_OK(cistern_free(dirty));
        void *ptr = nullptr;
        ASSERT_OK(cistern_alloc_zeroed(pool->get(), size, 0, &ptr));
        EXPECT_TRUE(holds(ptr, block_at(ptr).size, 0));
    }
}

TEST_P(EveryPool, ReallocatesUpAndDownKeepingTheContents) {
    void *ptr = nullptr;
    size_t old_size = 0;
    unsigned char value = 1;
    for (const size_t size : {size_t{10}, size_t{11}, 5 * kib, 3 * mib, 200 * kib, size_t{33}}) {
        const size_t alignment = size == 200 * kib ? mib : 0;
        ASSERT_OK(cistern_realloc(pool->get(), size, alignment, &ptr));
        EXPECT_EQ(address_of(ptr) % std::max(alignment, default_alignment()), 0U);
        EXPECT_TRUE(holds(ptr, std::min(old_size, size), value));
        EXPECT_EQ(pool->stats().live_blocks, 1U);
        paint(ptr, size, ++value);
        old_size = size;
    }
    EXPECT_OK(cistern_realloc(pool->get(), 0, 0, &ptr));
    EXPECT_EQ(ptr, nullptr);
    EXPECT_EQ(pool->stats().live_blocks, 0U);
}

TEST_P(EveryPool, ReallocatesToAndFromAnotherPool) {
    const OpenPool host("os");
    void *ptr = host.alloc_painted(5000, 6);
    ASSERT_OK(cistern_realloc(pool->get(), 5000, 0, &ptr));
    EXPECT_EQ(block_at(ptr).pool, pool->get());
    EXPECT_EQ(host.stats().live_blocks, 0U);
    ASSERT_OK(cistern_realloc(host.get(), 4000, 0, &ptr));
    EXPECT_EQ(pool->stats().live_blocks, 0U);
    EXPECT_EQ(std::string(static_cast<char *>(ptr), 4000), std::string(4000, 6));
}

TEST_P(EveryPool, KeepsTheBlockWhenAReallocationFails) {
    limit_to(4 * mib);
    void *const block = pool->alloc_painted(mib, 6);
    void *ptr = block;
    EXPECT_FAILS(cistern_realloc(pool->get(), 5 * mib, 0, &ptr), CISTERN_OUT_OF_MEMORY);
    EXPECT_INVALID(cistern_realloc(pool->get(), 100, 3, &ptr));
    EXPECT_NE(cistern_realloc(pool->get(), SIZE_MAX, 0, &ptr), CISTERN_OK);
    EXPECT_EQ(ptr, block);
    EXPECT_TRUE(holds(block, mib, 6));
    EXPECT_EQ(pool->stats().live_blocks, 1U);
}

}  // namespace
}  // namespace cistern::test
