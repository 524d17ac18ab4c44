#include "src/cli/report/alternatives.hpp"

#include "src/cli/replay/stage.hpp"
#include "src/cli/report/model.hpp"
#include "src/cli/trace_input.hpp"

namespace cistern::cli {
namespace {

using replay::Step;

// Writes into a trace's steps what a pool holds, and where it puts each block, as it is played.
class StepFiller {
public:
    StepFiller(std::vector<Step> &steps, PoolAllocator &allocator)
        : rest_(steps), allocator_(allocator) {
        fill_between_events(allocator_.stats().held_bytes);
    }

    bool allocate(size_t size, size_t alignment, void *stream, void **block) {
        return allocator_.allocate(size, alignment, stream, block) && fill(*block);
    }
    bool allocate_in(size_t partition, size_t size, size_t alignment, void **block) {
        return allocator_.allocate_in(partition, size, alignment, block) && fill(*block);
    }
    void release(size_t partition) { allocator_.release(partition); }
    bool free(void *block, void *stream) { return allocator_.free(block, stream) && fill(block); }
    void synchronize(void *stream) { allocator_.synchronize(stream); }
    static std::string error() { return PoolAllocator::error(); }

private:
    bool fill(void *block) {
        if (rest_.empty()) return true;  // the frees that clean up after the pass
        cistern_stats stats{};
        if (!allocator_.read_stats(stats)) return false;
        rest_[0].address = reinterpret_cast<uintptr_t>(block);
        rest_[0].held_bytes = stats.held_bytes;
        rest_ = rest_.subspan(1);
        fill_between_events(stats.held_bytes);
        return true;
    }

    void fill_between_events(size_t held_bytes) {
        for (; !rest_.empty() && !rest_[0].is_event(); rest_ = rest_.subspan(1)) {
            rest_[0].held_bytes = held_bytes;
        }
    }

    std::span<Step> rest_;
    PoolAllocator &allocator_;
};

void count_mapping(cistern_region_event event, const cistern_region_info * /*region*/,
                   void *count) {
    if (event == CISTERN_REGION_MAPPED) ++*static_cast<size_t *>(count);
}

void read_setting(const cistern_setting *setting, void *result) {
    auto &alternatives = *static_cast<Alternatives *>(result);
    const std::string_view key = setting->key;
    const std::string_view word = setting->word;
    if (key == "memory") alternatives.is_on_host = word == "host";
    if (key == "backing") alternatives.backing = setting->text;
    if (key == "debug") alternatives.was_debugged = word == "on";
    if (size_t bytes = 0; key == "limit" && cistern_size_parse(setting->word, &bytes) == CISTERN_OK)
        alternatives.limit_bytes = bytes;
}

void play(Alternative &alternative, const std::string &base, const Trace &trace,
          Progress &progress) {
    check(cistern_region_add_callback(count_mapping, &alternative.mappings));
    try {
        PoolAllocator allocator{base + ",debug=off," + alternative.keys};
        // With no streams, each free is taken to have no work pending.
        const std::vector<void *> streams(trace.stream_count);
        Player player{trace, allocator, streams};
        player.tell_progress(
            count_events(progress, std::string{"trying "} + alternative.keys, trace.events.size()));
        player.play();
        if (allocator.failed_attempts == 0)
            alternative.peak_held_bytes = allocator.stats().peak_held_bytes;
    } catch (const std::runtime_error &) {
        // It has run out, or the limit is under a page. The page says so.
    }
    cistern_region_remove_callback(count_mapping, &alternative.mappings);
}

}  // namespace

std::string play_on(const std::optional<std::string> &spec, Trace &trace, Progress &progress) {
    PoolAllocator allocator{spec ? *spec : register_model() + std::string{",debug=off"}};
    const Streams streams{allocator.pool(), trace.stream_count};
    StepFiller filler{trace.steps, allocator};
    Player player{trace, filler, streams.handles()};
    player.tell_progress(count_events(progress, "playing the trace", trace.events.size()));
    player.play();
    const cistern_provider_info info = describe(cistern_pool_provider(allocator.pool()));
    return spec ? *spec + " (" + info.name + ", " + info.device_name + ")" : info.device_name;
}

Alternatives try_settings(const Trace &trace, Progress &progress) {
    Alternatives alternatives{
        false,
        {{"backing=moving", "Pages that move. The default on the host, and on CUDA outside MPI"},
         {"backing=moving,slack=0%", "The same, moving as soon as it can"},
         {"backing=stable", "Pages that stay where they are"},
         {"backing=native", "Plain allocations. The default elsewhere"},
         {"backing=native,slack=0%", "The same, replacing idle ones as soon as it can"}}};
    if (trace.recorded)
        (void)cistern_spec_visit(trace.recorded->spec.c_str(), read_setting, &alternatives);
    // With no slack, a pool moves more pages for each event the larger it is.
    if (trace.events.size() > 2'000'000)
        std::erase_if(alternatives.all, [](const Alternative &one) {
            return std::string_view{one.keys}.ends_with("slack=0%");
        });
    std::string base = alternatives.is_on_host ? "os" : register_model();
    if (alternatives.limit_bytes) base += ",limit=" + std::to_string(*alternatives.limit_bytes);
    for (Alternative &alternative : alternatives.all) play(alternative, base, trace, progress);
    return alternatives;
}

}  // namespace cistern::cli
