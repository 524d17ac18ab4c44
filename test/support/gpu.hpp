// The application's side of a GPU test: the same calls on the simulated GPU and on a real one.
//
//     const auto gpu = open_gpu(Backend::simulated_cuda);
//     cistern_pool_open(gpu->spec("memory=managed").c_str(), &pool);
//
// A driver call that fails throws std::runtime_error. The simulated GPU leaves the harness's own
// calls and resources out of its counts. Unless it says otherwise, a function may be called from
// any thread and leaves that thread's context as it was. No context exists until one is needed.
#pragma once

#include <cistern/pool.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "test/drivers/control.hpp"

namespace cistern::test {

// A backend joins here and in backends(), and then takes every vendor-neutral test.
enum class Backend {
    simulated_cuda,
    real_cuda,
    simulated_hip5,
    simulated_hip6,
    simulated_hip7,
    real_hip,
    simulated_level_zero,
    real_level_zero,
    // HIP's calls forwarded to CUDA. They keep its contexts for good, so backends() leaves them
    // out.
    hip_over_cuda,
    hip_over_simulated_cuda,
    // Under the real loader, with its validation layer on. That changes the whole process and its
    // children, so backends() leaves it out too.
    simulated_level_zero_under_loader,
};

// What a vendor's programming model has. A test skips, or leaves out, what its vendor lacks.
struct Traits {
    bool default_stream = true;  // a null stream, with which blocking streams synchronise
    bool per_thread_stream = true;
    bool capture = true;
    bool current_context = true;
    bool every_hint = true;  // prefetch to the host, the host as a preferred location, accessed-by
    bool observable = true;  // its pointers can be classified with no provider open
    bool private_device_memory = true;  // a peer cannot reach it until it is allowed to
    size_t calls_to_disown = 1;  // the driver calls that it takes to learn of plain host memory
    bool pins_part_of_a_page = true;
    bool exclusive_streams = false;  // see CISTERN_STREAM_EXCLUSIVE; destroying one waits for it
    bool host_memory_outlives_reset = false;  // pinned and managed, if there is another device
    const char *reset_check = "cuCtxGetId";   // the call by which a pool asks about a reset
};

enum class CaptureMode { global, thread_local_only, relaxed };

// Holds back all later work on a stream until it is released, times out or is destroyed. Freeing a
// plain driver allocation waits for the whole device, and so for every stall on it.
class Stall {
public:
    virtual ~Stall() = default;
    virtual void release() = 0;
    // Still false after a call proves that the call did not wait for the stream.
    [[nodiscard]] virtual bool released() const = 0;
};

// What a capture made. It must not outlive its Gpu, but its launches may outlive it.
class CapturedGraph {
public:
    virtual ~CapturedGraph() = default;
    // The first makes an executable, and destroys the driver's graph.
    virtual void launch(void *stream) = 0;
};

class Gpu {
public:
    virtual ~Gpu() = default;

    // Null on real hardware.
    [[nodiscard]] virtual simulated::Control *simulation() = 0;
    // The simulated GPU's violations; none on real hardware.
    [[nodiscard]] std::vector<std::string> violations();

    // Its calls, but for those that ask about a reset, which read a number and do no more.
    [[nodiscard]] size_t working_calls() {
        return simulation()->calls() - simulation()->calls(traits().reset_check);
    }

    [[nodiscard]] virtual Traits traits() const { return {}; }
    [[nodiscard]] virtual std::string provider_name() const = 0;  // "cuda"
    [[nodiscard]] virtual std::string spec_suffix() const = 0;    // ",driver=PATH", or nothing
    // "cuda:0,KEYS" and the suffix.
    [[nodiscard]] std::string spec(const std::string &keys = "", int device = 0) const;

    [[nodiscard]] virtual int device_count() = 0;
    // The device of all later calls that no created stream ties to one, on every thread. It is 0
    // at first.
    virtual void select_device(int device) = 0;
    [[nodiscard]] virtual size_t free_bytes() = 0;

    // A null stream is the legacy default stream, with which only a blocking stream synchronises.
    [[nodiscard]] virtual void *create_stream(bool blocking = false) = 0;
    virtual void destroy_stream(void *stream) = 0;
    [[nodiscard]] virtual void *per_thread_stream() const { return nullptr; }
    // The stall must not outlive this object. Give a short timeout to test a call that waits.
    [[nodiscard]] virtual std::unique_ptr<Stall> stall(
        void *stream, std::chrono::milliseconds timeout = std::chrono::seconds(20)) = 0;
    virtual void queue_write(void *dst, uint8_t value, size_t size, void *stream) = 0;
    virtual void queue_copy(void *dst, const void *src, size_t size, void *stream) = 0;
    [[nodiscard]] virtual bool is_idle(void *stream) = 0;
    virtual void synchronize(void *stream) = 0;
    virtual void synchronize_device() = 0;

    // What the memory holds now: it neither waits for queued work nor makes it run.
    [[nodiscard]] virtual std::vector<uint8_t> read(const void *src, size_t size) = 0;

    // What the driver knows of the managed page that holds the byte; nothing if it does not tell.
    [[nodiscard]] virtual std::optional<simulated::Hints> hints(const void *ptr);

    // Device, pinned or managed memory straight from the driver.
    [[nodiscard]] virtual void *driver_alloc(cistern_memory_kind kind, size_t size) = 0;
    virtual void driver_free(cistern_memory_kind kind, void *ptr) = 0;

    // The defaults are for a vendor whose traits say that it has no such thing.

    [[nodiscard]] virtual void *current_context() { return nullptr; }
    virtual void set_current_context(void * /*context*/) {}  // on this thread; null for none
    [[nodiscard]] virtual void *primary_context() { return nullptr; }  // creates it
    [[nodiscard]] virtual bool has_primary_context(int /*device*/) { return false; }
    // Not a primary one. It lasts as long as this object, and is not made current.
    [[nodiscard]] virtual void *create_context() { return nullptr; }

    // By the driver's own call, from the selected device to the owner's memory. False if the
    // vendor has no such call.
    [[nodiscard]] virtual bool enable_peer(int /*owner*/) { return false; }
    // Resets the selected device, whose streams are then gone. False if the vendor has no such
    // call.
    [[nodiscard]] virtual bool reset_device() { return false; }

    // This thread's.
    [[nodiscard]] virtual CaptureMode capture_mode() { return CaptureMode::global; }
    virtual void set_capture_mode(CaptureMode /*mode*/) {}
    // The same thread ends it, and gets null if it was spoiled.
    virtual void begin_capture(void * /*stream*/, CaptureMode /*mode*/ = CaptureMode::global) {}
    [[nodiscard]] virtual std::unique_ptr<CapturedGraph> end_graph(void * /*stream*/) { return {}; }
    // Whether it stayed intact.
    [[nodiscard]] bool end_capture(void *stream) { return end_graph(stream) != nullptr; }
    // Puts the waiter behind the stream's work so far, and so in its capture, through an event.
    virtual void follow(void * /*waiter*/, void * /*stream*/) {}
};

// Hides this thread's calls from the counts of a simulated GPU, if there is one.
class Unobserved {
public:
    explicit Unobserved(simulated::Control *simulation) : simulation_(simulation) { set(false); }
    Unobserved(const Unobserved &) = delete;
    ~Unobserved() { set(true); }

private:
    void set(bool observed) const {
        if (simulation_ != nullptr) simulation_->observe_this_thread(observed);
    }

    simulated::Control *simulation_;
};

struct BackendInfo {
    Backend backend;
    const char *name;  // in the names of tests
    const char *provider;
    bool is_simulated;
    const char *driver;  // the file under lib/simulated/ that specs name; null for none
    std::unique_ptr<Gpu> (*open)(Backend backend, const simulated::Profile &profile);
    const char *keys = "";  // that end its specs
};

const std::vector<BackendInfo> &backends();
const BackendInfo &info_of(Backend backend);

// Null if the hardware or its driver is absent. A simulated GPU is reset to the profile, so close
// the pools of the one before first; real hardware ignores the profile.
std::unique_ptr<Gpu> open_gpu(Backend backend, const simulated::Profile &profile = {});

// As spec_suffix(), without loading anything.
std::string spec_suffix(Backend backend);

// The file of that name in the build's lib/simulated/, found from the running program.
std::string simulated_library_path(const std::string &name = "libsimulated_cuda.so");

}  // namespace cistern::test
