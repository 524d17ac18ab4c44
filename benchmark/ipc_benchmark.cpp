// Times exporting and opening a block between two processes, beside CUDA's own IPC.
#include <cistern/cistern.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <optional>
#include <stdexcept>
#include <vector>

#include "benchmark/cuda_driver.hpp"
#include "benchmark/median.hpp"
#include "src/replay/errors.hpp"

namespace cistern::benchmark {
namespace {

constexpr size_t mib = size_t{1} << 20;
constexpr size_t first_rounds = 21;
constexpr size_t cached_rounds = 21;
constexpr size_t cached_calls = 200;

using replay::check;

template <typename Work>
double nanoseconds_of(Work work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start)
        .count();
}

template <typename Work>
double nanoseconds_per_call(Work call) {
    std::vector<double> times(cached_rounds);
    for (double &time : times) {
        time = nanoseconds_of([&] {
            for (size_t index = 0; index < cached_calls; ++index) call();
        });
    }
    return median(times) / cached_calls;
}

class Cistern {
public:
    using Handle = cistern_ipc_handle;
    static constexpr bool has_cache = true;

    explicit Cistern(const std::string &spec) { check(cistern_pool_open(spec.c_str(), &pool_)); }
    ~Cistern() { cistern_pool_close(pool_); }
    Cistern(const Cistern &) = delete;
    Cistern &operator=(const Cistern &) = delete;

    void allocate(size_t size, void *&block) const { check(cistern_alloc(pool_, size, 0, &block)); }
    static void give(void *block, Handle &handle) { check(cistern_ipc_export(block, &handle)); }
    void open(const Handle &handle, void *&ptr) const {
        check(cistern_ipc_open(pool_, &handle, &ptr));
    }
    static void close(void *ptr) { check(cistern_ipc_close(ptr)); }
    void forget(void *block) const {
        check(cistern_free(block));
        check(cistern_pool_trim(pool_, 0));
    }

private:
    cistern_pool *pool_ = nullptr;
};

class Legacy {
public:
    using Handle = std::array<char, 64>;
    static constexpr bool has_cache = false;

    explicit Legacy(const CudaDriver &driver) : driver_{driver} {}

    void allocate(size_t size, void *&block) const { driver_.call("cuMemAlloc_v2", &block, size); }
    void give(void *block, Handle &handle) const { succeed(give_(&handle, block)); }
    void open(const Handle &handle, void *&ptr) const { succeed(open_(&ptr, handle, 1)); }
    void close(void *ptr) const { succeed(close_(ptr)); }
    void forget(void *block) const {
        if (block != nullptr) driver_.call("cuMemFree_v2", block);
    }

private:
    void succeed(CudaResult result) const {
        if (result != 0) throw std::runtime_error(driver_.describe_error("CUDA's IPC", result));
    }

    const CudaDriver &driver_;
    CudaResult (*give_)(Handle *, void *) = driver_.function<Handle *, void *>("cuIpcGetMemHandle");
    CudaResult (*open_)(void **, Handle, unsigned) =
        driver_.function<void **, Handle, unsigned>("cuIpcOpenMemHandle_v2");
    CudaResult (*close_)(void *) = driver_.function<void *>("cuIpcCloseMemHandle");
};

// Both processes run the same code, and take turns. The importer prints.
class Side {
public:
    Side(int socket, bool is_exporter) : socket_{socket}, is_exporter_{is_exporter} {}

    template <typename Way>
    void measure(const char *name, const Way &way) const {
        // Something of the exporter's stays open throughout, as it does in a runtime.
        void *anchor = share(way, 2 * mib).ptr;
        if (!is_exporter_) std::printf("| %s |", name);
        for (const size_t size : {2 * mib, 256 * mib}) {
            std::vector<double> times;
            for (size_t round = 0; round < first_rounds; ++round) {
                const auto shared = share(way, size);
                times.push_back(shared.nanoseconds);
                unshare(way, shared.ptr);
            }
            if (!is_exporter_) std::printf(" %.0f |", median(times) / 1000);
        }
        measure_cached(way);
        unshare(way, anchor);
    }

private:
    template <typename Way>
    struct Shared {
        typename Way::Handle handle;
        double nanoseconds;  // of the export, and in the importer of the open too
        void *ptr;
    };

    // From the exporter if is_outward, or else to it.
    template <typename Value>
    void pass(Value &value, bool is_outward = true) const {
        const ssize_t size = is_exporter_ == is_outward
                                 ? send(socket_, &value, sizeof value, MSG_NOSIGNAL)
                                 : recv(socket_, &value, sizeof value, 0);
        if (size != sizeof value) throw std::runtime_error("the other process has failed");
    }

    template <typename Way>
    Shared<Way> share(const Way &way, size_t size) const {
        Shared<Way> shared{};
        if (is_exporter_) {
            way.allocate(size, shared.ptr);
            shared.nanoseconds = nanoseconds_of([&] { way.give(shared.ptr, shared.handle); });
        }
        pass(shared);
        if (!is_exporter_)
            shared.nanoseconds += nanoseconds_of([&] { way.open(shared.handle, shared.ptr); });
        pass(size, false);
        return shared;
    }

    template <typename Way>
    void unshare(const Way &way, void *ptr) const {
        if (!is_exporter_) {
            way.close(ptr);
            way.forget(nullptr);
        }
        char turn = 0;
        pass(turn, false);
        if (is_exporter_) way.forget(ptr);
    }

    // For CUDA the block stays open meanwhile, which is all the cache that it has.
    template <typename Way>
    void measure_cached(const Way &way) const {
        Shared<Way> shared = share(way, 2 * mib);
        double give =
            is_exporter_ ? nanoseconds_per_call([&] { way.give(shared.ptr, shared.handle); }) : 0;
        pass(give);
        if (!is_exporter_) {
            void *ptr = nullptr;
            const double open = nanoseconds_per_call([&] { way.open(shared.handle, ptr); });
            for (size_t call = 0; call < cached_rounds * cached_calls; ++call) way.close(ptr);
            if (Way::has_cache) way.close(shared.ptr);
            const double both = nanoseconds_per_call([&] {
                way.open(shared.handle, ptr);
                way.close(ptr);
            });
            if (Way::has_cache) way.open(shared.handle, shared.ptr);
            std::printf(" %.0f | %.0f | %.0f |\n", give, open, both);
            (void)std::fflush(stdout);
        }
        unshare(way, shared.ptr);
    }

    int socket_;
    bool is_exporter_;
};

void run(const std::string &memory, int socket, bool is_exporter) {
    const Side side{socket, is_exporter};
    std::optional<CudaDriver> driver;
    if (memory == "cuda") driver.emplace();
    if (!is_exporter) {
        std::printf(
            "%s\n\n| Way | First export and open of 2 MiB, µs | Of 256 MiB, µs | Cached export, ns "
            "| "
            "Cached open, ns | Open and close, ns |\n|---|--:|--:|--:|--:|--:|\n",
            driver ? driver->describe_device().c_str() : "Host memory");
    }
    side.measure("Cistern", Cistern{memory + ",shareable"});
    side.measure("Cistern, backing=native", Cistern{memory + ",shareable,backing=native"});
    if (driver) side.measure("CUDA's IPC", Legacy{*driver});
}

}  // namespace
}  // namespace cistern::benchmark

int main(int argc, char **argv) {
    const std::string memory = argc == 2 ? argv[1] : "";
    std::array<int, 2> ends{};
    if (memory != "os" && memory != "cuda") {
        std::fputs("Usage: ipc_benchmark os|cuda\n", stderr);
        return 2;
    }
    try {
        // Before the driver starts, which a child could not use.
        const pid_t child = socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) == 0 ? fork() : -1;
        if (child < 0) throw std::runtime_error("cannot start a second process");
        close(ends[child == 0 ? 0 : 1]);
        cistern::benchmark::run(memory, ends[child == 0 ? 1 : 0], child == 0);
        int status = 0;
        return child == 0 || (waitpid(child, &status, 0) == child && status == 0) ? 0 : 1;
    } catch (const std::exception &error) {
        std::fprintf(stderr, "ipc_benchmark: %s\n", error.what());
        return 1;
    }
}
