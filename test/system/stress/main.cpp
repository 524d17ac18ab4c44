// Mixes every public call on many threads, with faults injected, and checks the results. It runs in
// rounds, with an audit after each.
#include <malloc.h>
#include <barrier>
#include <charconv>
#include <condition_variable>
#include <cstdio>

#include "test/system/stress/audit.hpp"
#include "test/system/stress/host_memory.hpp"

namespace cistern::stress {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr int skipped = 77;
constexpr size_t steps_each_round = 250;  // of each thread

constexpr const char *usage = R"(usage: stress [OPTION]...
  --steps N           of all threads together (default 40000)
  --seconds N         run for this long instead
  --seed N            (default 1); an even one puts simulated memory just under 2^64
  --threads N         (default 16)
  --gpu KIND          simulated (default) or real, both CUDA; simulated_hip; simulated_level_zero
  --no-driver-errors  leave out the calls that a real driver may answer with an error
  --no-forks
)";

constexpr std::pair<std::string_view, test::Backend> backends[]{
    {"simulated", test::Backend::simulated_cuda},
    {"real", test::Backend::real_cuda},
    {"simulated_hip", test::Backend::simulated_hip6},
    {"simulated_level_zero", test::Backend::simulated_level_zero}};

constexpr std::pair<std::string_view, size_t Options::*> numbers[]{
    {"--steps", &Options::steps},
    {"--seconds", &Options::seconds},
    {"--seed", &Options::seed},
    {"--threads", &Options::threads}};

bool set_option(Options &options, std::string_view flag, std::string_view value) {
    for (const auto &[name, backend] : backends) {
        if (flag != "--gpu" || value != name) continue;
        options.backend = backend;
        return true;
    }
    for (const auto &[name, number] : numbers) {
        if (flag != name) continue;
        const auto [end, error] = std::from_chars(value.begin(), value.end(), options.*number);
        return error == std::errc{} && end == value.end() && options.*number != 0;
    }
    return false;
}

std::optional<Options> parse(char **arguments) {
    Options options;
    for (; *arguments != nullptr; ++arguments) {
        const std::string_view flag = *arguments;
        if (flag == "--no-driver-errors") {
            options.provokes_driver = false;
        } else if (flag == "--no-forks") {
            options.forks = false;
        } else if (*++arguments == nullptr || !set_option(options, flag, *arguments)) {
            return std::nullopt;
        }
    }
    return options;
}

size_t steps_of(const std::list<Worker> &workers) {
    size_t steps = 0;
    for (const Worker &worker : workers) steps += worker.steps.load(std::memory_order_relaxed);
    return steps;
}

// One thread that hangs holds up the round, and so in the end all of them.
void watch_for_hang(const std::stop_token &stop, const std::list<Worker> &workers) {
    constexpr auto patience = 120s;
    std::mutex mutex;
    std::unique_lock lock{mutex};
    for (size_t seen = SIZE_MAX; seen != steps_of(workers);) {
        seen = steps_of(workers);
        std::condition_variable_any{}.wait_for(lock, stop, patience, [] { return false; });
        if (stop.stop_requested()) return;
    }
    for (const Worker &worker : workers) {
        if (const char *step = worker.doing) (void)std::fprintf(stderr, "stuck in: %s\n", step);
    }
    fail("no step has ended in %d s", static_cast<int>(patience.count()));
}

// A real driver's calls take time, in which what a thread has just learned of a stream goes stale.
void dawdle(std::string_view symbol) {
    if (symbol.ends_with("EventRecord") || symbol.ends_with("StreamQuery") || one_in(500))
        std::this_thread::sleep_for(50us);
}

// The threads last for the whole run, so that what Cistern keeps for them is measured too.
class Crowd {
public:
    Crowd(std::list<Worker> &workers, size_t seed)
        : barrier_{static_cast<std::ptrdiff_t>(workers.size() + 1)} {
        std::mt19937_64 seeds{seed};
        for (Worker &worker : workers)
            threads_.emplace_back([this, &worker, own = seeds()] { serve(worker, own); });
    }

    ~Crowd() {
        is_over_ = true;
        barrier_.arrive_and_wait();
    }

    void run_round() {
        barrier_.arrive_and_wait();
        barrier_.arrive_and_wait();
    }

private:
    void serve(Worker &worker, uint64_t seed) {
        own_random().seed(seed);
        static const simulated::Control::Interruption interruption{dawdle};
        if (simulated::Control *simulation = worker.world.gpu.simulation())
            simulation->interrupt_own_calls(&interruption);
        for (barrier_.arrive_and_wait(); !is_over_; barrier_.arrive_and_wait()) {
            worker.take_steps(steps_each_round);
            barrier_.arrive_and_wait();
        }
    }

    bool is_over_ = false;
    std::barrier<> barrier_;
    std::vector<std::jthread> threads_;
};

void run_round(World &world, Crowd &crowd, size_t round) {
    test::Gpu &gpu = world.gpu;
    world.is_stormy = round % 2 != 0;
    if (gpu.simulation() != nullptr && round % 3 == 2)
        world.ballast = gpu.driver_alloc(CISTERN_MEMORY_DEVICE, gpu.free_bytes() - 16 * mib);
    crowd.run_round();
    if (world.ballast != nullptr)
        gpu.driver_free(CISTERN_MEMORY_DEVICE, std::exchange(world.ballast, nullptr));
}

void run_rounds(World &world, std::list<Worker> &workers) {
    const Options &options = world.options;
    Auditor auditor{world, workers};
    Crowd crowd{workers, options.seed};
    const Clock::time_point start = Clock::now();
    auto next_report = 0s;
    bool is_over = false;
    for (size_t round = 0; !is_over; ++round) {
        run_round(world, crowd, round);
        auditor.check_blocks();
        const auto time = std::chrono::duration_cast<std::chrono::seconds>(Clock::now() - start);
        is_over = options.seconds == 0 ? steps_of(workers) >= options.steps
                                       : std::cmp_greater_equal(time.count(), options.seconds);
        if (!is_over && round % 5 != 4) continue;
        auditor.drain_and_measure();
        if (!is_over && time < next_report) continue;
        next_report = time + std::clamp(time / 4, 5s, 60s);
        const CallCounts counts = call_counts();
        std::printf("%4d s: %zu steps, %zu calls, %zu host and %zu driver faults; ",
                    static_cast<int>(time.count()), steps_of(workers), counts.calls,
                    counts.host_faults, counts.driver_faults);
        auditor.print_figures();
    }
    auditor.require_flat();
}

void run(const Options &options, test::Gpu &gpu) {
    World world{options, gpu};
    std::list<Worker> workers;
    while (workers.size() < options.threads) workers.emplace_back(world);
    const std::jthread watchdog{watch_for_hang, std::cref(workers)};
    run_rounds(world, workers);
    for (const Worker &worker : workers) {
        for (void *stream : worker.streams) {
            worker.release_stream(stream, false);
            gpu.destroy_stream(stream);
        }
    }
    for (const Pool *pool : world.every_pool()) INSIST(cistern_pool_close, pool->handle);
}

int run_and_check(const Options &options) {
    const std::unique_ptr<test::Gpu> gpu =
        test::open_gpu(options.backend, {.capacity_bytes = 2048 * mib,
                                         .order = simulated::Order::random,
                                         .seed = options.seed,
                                         .top_addresses = options.seed % 2 == 0});
    if (gpu == nullptr) {
        std::puts("skipped: there is no GPU");
        return skipped;
    }
    std::printf("seed %zu, %zu threads, %s\n", options.seed, options.threads,
                test::info_of(options.backend).name);
    set_failing_driver(gpu->simulation());
    const std::vector<std::string_view> absent = register_plugins();
    start_listening();
    const size_t descriptors = count_descriptors();
    run(options, *gpu);
    stop_listening();
    require_no_violation(*gpu);
    // A real driver keeps descriptors of its own.
    if (simulated::Control *simulation = gpu->simulation()) {
        REQUIRE(simulation->resources() == simulated::Resources{});
        REQUIRE(count_descriptors() == descriptors);
    }
    require_every_function_called(absent);
    // A count that has drifted below zero, and so may have hidden a leak, fails this too.
    REQUIRE(bookkeeping_bytes() < 4 * mib);
    std::printf("passed: called %zu functions; %zu KiB of bookkeeping are left\n",
                declared_functions.size() - absent.size(), bookkeeping_bytes() / kib);
    return 0;
}

}  // namespace
}  // namespace cistern::stress

int main(int, char **arguments) {
    using namespace cistern::stress;
    // Left to itself, glibc raises this as it goes, and each thread's arena then keeps the most
    // that the test and the simulated driver ever had there. malloc_trim does not reach that.
    mallopt(M_TRIM_THRESHOLD, 128 << 10);
    (void)std::setvbuf(stdout, nullptr, _IOLBF, 0);
    const std::optional<Options> options = parse(arguments + 1);
    if (options) return run_and_check(*options);
    (void)std::fputs(usage, stderr);
    return 2;
}
