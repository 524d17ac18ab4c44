// Many opens in one mapping.
#include "test/sharing/peer.hpp"
#include "test/support/instructions.hpp"
#include "test/support/threads.hpp"

namespace cistern::test {
namespace {

constexpr size_t many = 30'000;

// Counts the use of the first place: alone, while all are open, and when they are closed again.
void open_and_close(const OpenPool &pool, const std::vector<char *> &places) {
    const auto use = [&pool, handle = handle_of(places.front())] {
        char *ptr = opened(pool, handle);
        EXPECT_TRUE(is_live(ptr));
        require(cistern_ipc_close(ptr));
    };
    counted(use);
    std::vector<char *> imports;
    imports.reserve(places.size());
    for (char *place : places) imports.push_back(opened(pool, handle_of(place)));
    counted(use);
    for (size_t index = 0; index < places.size(); ++index) {
        const cistern_block_info own = block_at(places[index]);
        const cistern_block_info imported = block_at(imports[index]);
        ASSERT_EQ(imported.size, own.size);
        ASSERT_EQ(imports[index] - static_cast<char *>(imported.base),
                  places[index] - static_cast<char *>(own.base));
        ASSERT_OK(cistern_ipc_close(imports[index]));
        ASSERT_EQ(cistern_ipc_close(imports[index]), CISTERN_UNKNOWN_POINTER);
    }
    EXPECT_FALSE(is_live(imports.front()));
    counted(use);
}

TEST(ManyOpens, OfPointersIntoOneBlockSlowNothingDown) {
    expect_flat_cost([] {
        const OpenPool pool{"os,shareable"};
        char *block = pool.alloc(many * 16);
        std::vector<char *> places(many);
        for (size_t index = 0; index < many; ++index) places[index] = block + index * 16;
        open_and_close(pool, places);
    });
}

TEST(ManyOpens, OfBlocksInOnePageSlowNothingDown) {
    expect_flat_cost([] {
        const OpenPool pool{"os,shareable"};
        open_and_close(pool, pool.alloc_many(many, 16));
    });
}

TEST(ManyOpens, HideNoBlockFromAQueryMeanwhile) {
    const OpenPool pool{"os,shareable"};
    std::vector<char *> imports{opened(pool, handle_of(pool.alloc(16)))};
    {
        const Background onlooker{[first = imports.front()] { EXPECT_TRUE(is_live(first)); }};
        for (char *block : pool.alloc_many(many, 16))
            imports.push_back(opened(pool, handle_of(block)));
    }
    for (char *import : imports) ASSERT_OK(cistern_ipc_close(import));
}

}  // namespace
}  // namespace cistern::test
