// Times each feature of the C API on small and large blocks, and on ten times as many.
#include <cistern/cistern.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <random>

#include "benchmark/median.hpp"
#include "src/replay/pool.hpp"

namespace cistern::benchmark {
namespace {

using replay::check;

// A pool with so many live blocks, in random order, and as many holes between them.
class Scene {
public:
    Scene(std::string its_spec, size_t its_size, size_t count)
        : spec{std::move(its_spec)}, size{its_size}, blocks(2 * count) {
        for (void *&block : blocks) check(cistern_alloc(pool(), size, 0, &block));
        std::shuffle(blocks.begin(), blocks.end(), std::mt19937{count});
        for (; blocks.size() > count; blocks.pop_back()) check(cistern_free(blocks.back()));
        for (void *&stream : streams) {
            if (cistern_stream_create(pool(), &stream) != CISTERN_OK) stream = nullptr;
        }
    }
    Scene(const Scene &) = delete;
    Scene &operator=(const Scene &) = delete;

    ~Scene() {
        cistern_pool_reset(pool());
        for (void *stream : streams) {
            if (stream != nullptr) cistern_stream_destroy(pool(), stream);
        }
    }

    [[nodiscard]] cistern_pool *pool() const { return pool_.get(); }

    const std::string spec;
    const size_t size;
    std::vector<void *> blocks;
    std::array<void *, 2> streams{};

private:
    replay::Pool pool_ = replay::open_pool(spec);
};

struct Feature {
    const char *title;
    const char *keys;
    std::function<void(Scene &)> use;
};

template <typename Use>
auto on_each(Use use) {
    return [use](Scene &scene) {
        for (void *&block : scene.blocks) use(scene, block);
    };
}

void replace(Scene &scene, void *&block) {
    check(cistern_free(block));
    check(cistern_alloc(scene.pool(), scene.size, 0, &block));
}

void label(Scene &scene, void *block) {
    const std::string name = std::to_string(reinterpret_cast<uintptr_t>(block));
    uint64_t handle = 0;
    check(cistern_block_set_label(block, name.c_str()));
    check(cistern_handle_find(scene.pool(), name.c_str(), &handle));
    check(cistern_handle_resolve(scene.pool(), handle, 0, &block));
}

void record_and_replace(Scene &scene, void *&block) {
    check(cistern_record_stream(block, scene.streams[1]));
    check(cistern_free_async(block, scene.streams[0]));
    check(cistern_alloc_async(scene.pool(), scene.size, 0, scene.streams[0], &block));
}

void pin_all(Scene &scene) {
    for (const void *block : scene.blocks) check(cistern_region_pin(block, scene.size));
    for (const void *block : scene.blocks) check(cistern_region_unpin(block, scene.size));
}

void export_and_free(Scene &scene) {
    cistern_ipc_handle handle{};
    for (const void *block : scene.blocks) check(cistern_ipc_export(block, &handle));
    for (void *block : scene.blocks) check(cistern_free(block));
}

void make_arrays(Scene &scene) {
    cistern_shape shape{};
    shape.struct_size = sizeof shape;
    shape.element_bytes = 1;
    shape.rank = 1;
    shape.extents[0] = static_cast<int64_t>(scene.size);
    std::vector<cistern_array *> arrays(scene.blocks.size());
    for (cistern_array *&array : arrays) check(cistern_array_create(scene.pool(), &shape, &array));
    for (cistern_array *array : arrays) check(cistern_array_release(array));
}

void migrate(Scene &scene) {
    const Scene target{scene.spec, scene.size, 0};
    cistern_relocation *map = nullptr;
    check(cistern_pool_migrate(scene.pool(), target.pool(), nullptr, &map));
    for (void *&block : scene.blocks) check(cistern_relocate(map, block, &block));
    cistern_relocation_destroy(map);
}

void save_and_load(Scene &scene) {
    const std::string path = std::filesystem::temp_directory_path() /
                             ("feature_benchmark_" + std::to_string(std::random_device{}()));
    check(cistern_pool_save(scene.pool(), path.c_str(), nullptr));
    const cistern_status status = cistern_pool_load(scene.pool(), path.c_str(), nullptr, nullptr);
    std::filesystem::remove(path);
    check(status);
}

std::vector<Feature> features() {
    return {
        {"Free and allocate", "", on_each(replace)},
        {"The same with an idle limit", ",idle_limit=8MiB", on_each(replace)},
        {"The same on plain allocations", ",backing=native", on_each(replace)},
        {"The same in the debug mode", ",debug=on", on_each(replace)},
        {"The same after a use on a second stream", "", on_each(record_and_replace)},
        {"Grow by half", "", on_each([](Scene &scene, void *&block) {
             check(cistern_realloc(scene.pool(), scene.size * 3 / 2, 0, &block));
         })},
        {"Statistics", "", on_each([](Scene &scene, void * /*block*/) {
             cistern_stats stats{};
             stats.struct_size = sizeof stats;
             check(cistern_pool_stats(scene.pool(), &stats));
         })},
        {"Label, find and resolve", "", on_each(label)},
        {"Pin and unpin", "", pin_all},
        {"Export and free", ",shareable", export_and_free},
        {"Make and release an array", "", make_arrays},
        {"Walk", "",
         [](Scene &scene) {
             check(cistern_pool_walk(
                 scene.pool(), [](const cistern_live_block *, void *) {}, nullptr));
         }},
        {"Trim", "", [](Scene &scene) { check(cistern_pool_trim(scene.pool(), 0)); }},
        {"Reset", "", [](Scene &scene) { check(cistern_pool_reset(scene.pool())); }},
        {"Suspend and resume", "",
         [](Scene &scene) {
             check(cistern_pool_suspend(scene.pool(), nullptr));
             check(cistern_pool_resume(scene.pool(), nullptr));
         }},
        {"Migrate and relocate", "", migrate},
        {"Save and load", "", save_and_load},
    };
}

double nanoseconds_per_block(const std::string &spec, const Feature &feature, size_t size,
                             size_t count) {
    std::vector<double> times(3);
    for (double &time : times) {
        Scene scene{spec + feature.keys, size, count};
        const auto start = std::chrono::steady_clock::now();
        feature.use(scene);
        time = std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start)
                   .count();
    }
    return median(times) / static_cast<double>(count);
}

void run(const std::string &spec, std::string_view chosen) {
    std::puts(
        "| Feature, in ns a block | 3,000 of 300 B | 30,000 | 500 of 90 kB | 5,000 "
        "|\n|---|--:|--:|--:|--:|");
    for (const Feature &feature : features()) {
        if (std::string_view{feature.title}.find(chosen) == std::string_view::npos) continue;
        std::printf("| %s |", feature.title);
        for (const auto &[size, count] : {std::pair<size_t, size_t>{300, 3000}, {90'000, 500}}) {
            for (const size_t times : {1U, 10U})
                std::printf(" %.0f |", nanoseconds_per_block(spec, feature, size, times * count));
        }
        std::puts("");
        (void)std::fflush(stdout);
    }
}

}  // namespace
}  // namespace cistern::benchmark

int main(int argc, char **argv) {
    if (argc != 2 && argc != 3) {
        std::fputs("Usage: feature_benchmark SPEC [PART OF A ROW'S TITLE]\n", stderr);
        return 2;
    }
    try {
        cistern::benchmark::run(argv[1], argc == 3 ? argv[2] : "");
        return 0;
    } catch (const std::exception &error) {
        std::fprintf(stderr, "feature_benchmark: %s\n", error.what());
        return 1;
    }
}
