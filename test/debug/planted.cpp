// Faults for sites_test.sh.
#include <cistern/cistern.hpp>
#include <cstdio>
#include <vector>

namespace {

char *take(cistern_pool *pool, size_t size) {
    void *block = nullptr;
    cistern_alloc(pool, size, 0, &block);  // planted: allocated in take
    return static_cast<char *>(block);
}

void make_mesh(const cistern::Pool &pool) {
    // NOLINTBEGIN(clang-analyzer-cplusplus.NewDeleteLeaks)
    new std::vector<int, cistern::Allocator<int>>(500, 0, pool);  // planted: from make_mesh
}
// NOLINTEND(clang-analyzer-cplusplus.NewDeleteLeaks)

template <typename Cell>
struct Grid {
    void refine(cistern_pool *pool) {
        cistern_alloc(pool, sizeof(Cell), 0, &cells);  // planted: from Grid::refine
    }

    void *cells = nullptr;
};

}  // namespace

// Its name starts as the standard library's mangled ones do.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" void Step(cistern_pool *pool) {
    void *block = nullptr;
    cistern_alloc(pool, 7, 0, &block);  // planted: in 1 block from Step
}

int main() try {
    const cistern::Pool pool{"os,limit=64MiB"};
    make_mesh(pool);                    // planted: called from main
    char *halo = take(pool.get(), 10);  // planted: called from main
    halo[10] = 1;
    cistern_free(halo);  // planted: freed in main
    cistern_free(halo);  // planted: freed again in main
    Step(pool.get());
    Grid<char>{}.refine(pool.get());
    void *block = nullptr;
    cistern_alloc(pool.get(), size_t{1} << 30, 0, &block);  // planted: asked for in main
    std::fprintf(stderr, "%s\n", cistern_last_error());
    std::printf("finished");
} catch (const std::exception &) {
    return 1;
}
