// What the tests of graph capture share. Each runs on every backend that has captures, in each way
// that a program can tell the pool of one.
#pragma once

#include <array>
#include <list>
#include <optional>

#include "test/support/gpu_hip.hpp"
#include "test/support/gpu_pool.hpp"
#include "test/support/threads.hpp"

namespace cistern::test {

enum class Told { nothing, by_bracket, by_bracket_and_declared };

struct CaptureCase {
    Backend backend;
    Told told;
};

inline void PrintTo(const CaptureCase &which, std::ostream *out) {
    constexpr const char *ways[]{"Unbracketed", "Bracketed", "Declared"};
    *out << info_of(which.backend).name << ways[static_cast<size_t>(which.told)];
}

inline std::vector<CaptureCase> capture_cases() {
    std::vector<CaptureCase> cases;
    for (const Backend backend :
         {Backend::simulated_cuda, Backend::real_cuda, Backend::simulated_hip5,
          Backend::simulated_hip6, Backend::simulated_hip7, Backend::real_hip,
          Backend::hip_over_cuda, Backend::hip_over_simulated_cuda}) {
        for (const Told told : {Told::nothing, Told::by_bracket, Told::by_bracket_and_declared})
            cases.push_back({backend, told});
    }
    return cases;
}

inline std::vector<CaptureCase> unbracketed_cases() {
    std::vector<CaptureCase> cases = capture_cases();
    std::erase_if(cases, [](const CaptureCase &each) { return each.told != Told::nothing; });
    return cases;
}

struct ReleaseCapture {
    void operator()(cistern_capture *bracket) const { cistern_capture_release(bracket); }
};
using Bracket = std::unique_ptr<cistern_capture, ReleaseCapture>;

// From the start of its capture until its owner lets it go.
class Graph {
public:
    // With no pool, there is no bracket.
    Graph(Gpu &gpu, cistern_pool *pool, void *stream, CaptureMode mode)
        : gpu_(gpu), stream_(stream) {
        if (pool != nullptr) require(cistern_capture_begin(pool, stream, &bracket_));
        gpu.begin_capture(stream, mode);
    }
    Graph(const Graph &) = delete;

    ~Graph() {
        if (is_open_) report_exceptions([&] { (void)try_end(); });
        release();
    }

    [[nodiscard]] bool try_end() {
        is_open_ = false;
        made_ = gpu_.end_graph(stream_);
        if (bracket_ != nullptr) require(cistern_capture_end(bracket_));
        return made_ != nullptr;
    }

    void end() {
        if (!try_end()) throw std::runtime_error("the capture was spoiled");
    }

    void launch() { made_->launch(stream_); }

    void run() {
        launch();
        gpu_.synchronize(stream_);
    }

    void release() {
        made_.reset();
        cistern_capture_release(std::exchange(bracket_, nullptr));
    }

private:
    Gpu &gpu_;
    void *stream_;
    bool is_open_ = true;
    cistern_capture *bracket_ = nullptr;
    std::unique_ptr<CapturedGraph> made_;
};

class Capture : public testing::TestWithParam<CaptureCase> {
protected:
    // A small block, and a large one that is no multiple of a page.
    static constexpr size_t sizes[]{1000, 2 * mib + 300 * kib};

    void SetUp() override {
        gpu = open_gpu(GetParam().backend);
        if (gpu == nullptr) GTEST_SKIP() << "no such GPU here";
        if (!is_bracketed() && is_old_hip() && needs_graph_memory())
            GTEST_SKIP() << "this driver's captures need a bracket";
        open("");
    }

    [[nodiscard]] virtual bool needs_graph_memory() const { return true; }

    void TearDown() override {
        if (gpu == nullptr) return;
        close();
        expect_driver_left_clean(*gpu);
    }

    // A new pool, and a new stream.
    void open(const std::string &keys) {
        close();
        pool.emplace(spec(keys));
        stream = new_stream();
    }

    void close() {
        graphs_.clear();
        pool.reset();
        for (void *old : std::exchange(streams_, {})) gpu->destroy_stream(old);
    }

    // For a test that needs another machine.
    void become(const simulated::Profile &profile, const std::string &keys) {
        TearDown();
        gpu.reset();
        gpu = open_gpu(GetParam().backend, profile);
        open(keys);
    }

    [[nodiscard]] std::string spec(const std::string &keys) const {
        return gpu->spec((is_declared() ? "streams=declared" : "streams=checked") +
                         (keys.empty() ? "" : "," + keys));
    }

    void *new_stream(bool blocking = false) {
        return streams_.emplace_back(gpu->create_stream(blocking));
    }

    Graph &begin(void *on, CaptureMode mode = CaptureMode::global) {
        return graphs_.emplace_back(*gpu, is_bracketed() ? pool->get() : nullptr, on, mode);
    }

    // Puts side in the capture of stream. Where captures have no ids, it needs its own bracket.
    [[nodiscard]] Bracket join(void *side) {
        cistern_capture *bracket = nullptr;
        if (!has_capture_ids()) require(cistern_capture_begin(pool->get(), side, &bracket));
        gpu->follow(side, stream);
        return Bracket{bracket};
    }

    // Queues a fill of result that goes through a temporary block, which it returns, freed.
    char *fill_through_temporary(char *result, uint8_t value, size_t size, void *on) {
        char *temporary = pool->alloc_on(on, size);
        gpu->queue_write(temporary, value, size, on);
        gpu->queue_copy(result, temporary, size, on);
        require(cistern_free_async(temporary, on));
        return temporary;
    }

    // Takes what idle memory it can, on the graph's stream and off it, before and after a trim.
    // None of that may change when the graph runs.
    void expect_to_run_apart(Graph &graph, size_t size) {
        constexpr uint8_t mark = 0xee;
        std::vector<char *> blocks;
        for (int round = 0; round < 2; ++round) {
            for (char *block : {pool->alloc_on(stream, size), pool->alloc(size)}) {
                gpu->queue_write(block, mark, size, stream);
                blocks.push_back(block);
            }
            require(cistern_pool_trim(pool->get(), 0));
        }
        gpu->synchronize(stream);
        graph.run();
        for (const char *block : blocks) EXPECT_TRUE(holds(block, size, mark));
        free_all(blocks);
    }

    // No block may be live. A real driver reports a graph gone from a thread of its own.
    void expect_all_memory_back() {
        const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
        while (gpu->simulation() == nullptr && pool->held_after_trim() != 0 &&
               std::chrono::steady_clock::now() < deadline)
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
        EXPECT_EQ(pool->held_after_trim(), 0U);
    }

    static bool is_bracketed() { return GetParam().told != Told::nothing; }
    static bool is_declared() { return GetParam().told == Told::by_bracket_and_declared; }

    // Such a one has no stream ids, and does not report a graph gone.
    static bool is_old_hip() {
        const int version = hip_version(GetParam().backend);
        return version != 0 && version < gpu::hip::release(7);
    }

    [[nodiscard]] bool has_capture_ids() const {
        return cistern_provider_supports(cistern_pool_provider(pool->get()),
                                         CISTERN_FEATURE_CAPTURES) == CISTERN_OK;
    }

    std::unique_ptr<Gpu> gpu;
    std::optional<OpenPool> pool;
    void *stream = nullptr;

private:
    std::list<Graph> graphs_;
    std::vector<void *> streams_;
};

}  // namespace cistern::test
