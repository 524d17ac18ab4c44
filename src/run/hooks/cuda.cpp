// CUDA's allocations, contexts and look-ups.
#include "src/run/hooks/cuda.hpp"

#include <link.h>

#include <cstring>

namespace cistern::run::cuda {
namespace {

// What the driver cannot be asked about a context.
struct Contexts {
    std::mutex mutex;
    std::map<void *, Context> of_green;
    std::multiset<Context> attached;
    std::atomic<bool> has_green{false};
};

// A pool must not keep a primary context alive, since a program counts on its last release to free.
Status borrow_primary(Context *context, Device device) {
    const Driver &driver = the<Driver>();
    *context = driver.primary_of(device);
    return *context != nullptr ? Status::success : driver.cuDevicePrimaryCtxRetain(context, device);
}

Status return_primary(Device /*device*/) {
    return Status::success;
}

// These keep registrations until the driver's free, which they watch.
bool has_transport_library() {
    const auto is_one = [](dl_phdr_info *object, size_t /*size*/, void * /*data*/) {
        return int{std::strstr(object->dlpi_name, "/libucm") != nullptr ||
                   std::strstr(object->dlpi_name, "/libfabric") != nullptr};
    };
    return dl_iterate_phdr(is_one, nullptr) != 0;
}

std::string obstacle_to_pages(const Driver &driver, Device own) {
    if (keys().has("backing")) return "";
    if (has_transport_library()) return "UCX or libfabric is loaded, and needs plain allocations";
    int count = 0;
    (void)driver.cuDeviceGetCount(&count);
    for (Device other = 0; other < count; ++other) {
        int has_path = 1;
        if (other != own) (void)driver.cuDeviceCanAccessPeer(&has_path, other, own);
        if (has_path == 0)
            return "device " + std::to_string(other) +
                   " has no direct path here, and could not copy from pages";
    }
    return "";
}

Status allocate_pitched(void **ptr, size_t *pitch, size_t width, size_t height,
                        unsigned element_bytes) {
    const size_t padded =
        (width + Driver::alignment_bytes - 1) / Driver::alignment_bytes * Driver::alignment_bytes;
    size_t size = 0;
    if (pitch == nullptr || (element_bytes != 4 && element_bytes != 8 && element_bytes != 16) ||
        __builtin_mul_overflow(padded, height, &size))
        return driver_says<Status>();
    *pitch = padded;
    return Shared::allocate_on_device(ptr, size);
}

Status enable_peer(Context owner) {
    const auto status = driver_says<Status>();
    if (status == Status::success || status == Status::peer_access_enabled)
        the<Blocks>().add_peer(Vendor::cuda, owner, the<Driver>().current());
    return status;
}

// From here on, a library may be using the pool that Python's share, without any hook's knowledge.
Word retain_primary() {
    has_had_primary = true;
    start_server();
    return pass_on_with_room();
}

Status release_primary(Device device) {
    Context before = the<Driver>().primary_of(device);
    const auto status = driver_says<Status>();
    if (before != nullptr && the<Driver>().primary_of(device) == nullptr)
        the<Blocks>().end_context(Vendor::cuda, before);
    return status;
}

Status reset_primary(Device device) {
    Shared::end_context(the<Driver>().primary_of(device));
    return driver_says<Status>();
}

Status destroy_context(Context context) {
    const std::vector<void *> primaries = the<Driver>().primaries();
    if (std::ranges::find(primaries, context) == primaries.end()) Shared::end_context(context);
    return driver_says<Status>();
}

Status attach(Context *context) {
    const auto status = driver_says<Status>();
    const std::lock_guard lock{the<Contexts>().mutex};
    if (status == Status::success) the<Contexts>().attached.insert(*context);
    return status;
}

// PyCUDA destroys its contexts so.
Status detach(Context context) {
    std::unique_lock lock{the<Contexts>().mutex};
    const bool is_last = the<Contexts>().attached.extract(context).empty();
    lock.unlock();
    return is_last ? destroy_context(context) : driver_says<Status>();
}

Status note_green(Context *context, void *green) {
    const auto status = driver_says<Status>();
    const std::lock_guard lock{the<Contexts>().mutex};
    if (status == Status::success) the<Contexts>().of_green[green] = *context;
    the<Contexts>().has_green = true;
    return status;
}

Status destroy_green(void *green) {
    const auto status = driver_says<Status>();
    const std::lock_guard lock{the<Contexts>().mutex};
    the<Contexts>().of_green.erase(green);
    return status;
}

// A name means another function for each version and kind of default stream. What the driver gives
// for the hook's own version tells whether this is that one, whatever later drivers add.
Status look_up(const char *name, void **function, int version) {
    const auto status = driver_says<Status>();
    if (status != Status::success || function == nullptr || *function == nullptr) return status;
    constexpr uint64_t legacy = 1;
    constexpr uint64_t per_thread = 2;
    constexpr int first_with_per_thread = 7000;
    // Where two generations share an address, the later one is meant.
    void *hook = nullptr;
    const size_t length = std::strlen(name);
    for (size_t index = 0; index < symbol_count; ++index) {
        const auto [vendor, exported, since] = symbol_facts[index];
        if (vendor != Vendor::cuda || since > version ||
            std::strncmp(exported, name, length) != 0 ||
            (exported[length] != '\0' && exported[length] != '_'))
            continue;
        const bool is_per_thread = std::strstr(exported + length, "_pt") != nullptr;
        void *own = nullptr;
        (void)the<Driver>().cuGetProcAddress(
            name, &own, is_per_thread ? std::max(since, first_with_per_thread) : since,
            is_per_thread ? per_thread : legacy);
        void *candidate = cistern_run_hook(static_cast<Symbol>(index));
        void *original = cistern_run_original(candidate);
        if (original != nullptr && (own == *function || original == *function)) hook = candidate;
    }
    if (hook != nullptr) *function = hook;
    return status;
}

}  // namespace

Driver::Driver() {
    substitute("cuDevicePrimaryCtxRetain", borrow_primary);
    substitute("cuDevicePrimaryCtxRelease_v2", return_primary);
}

void *Driver::current() const {
    Context context = nullptr;
    auto &contexts = the<Contexts>();
    if (cuCtxGetCurrent(&context) != Status::success || !contexts.has_green) return context;
    std::unique_lock lock{contexts.mutex};
    const bool is_green = std::ranges::any_of(
        contexts.of_green, [context](const auto &each) { return each.second == context; });
    lock.unlock();
    Device device = 0;
    return is_green && cuCtxGetDevice(&device) == Status::success ? primary_of(device) : context;
}

Context Driver::primary_of(Device device) const {
    unsigned flags = 0;
    int is_active = 0;
    Context context = nullptr;
    if (cuDevicePrimaryCtxGetState(device, &flags, &is_active) == Status::success &&
        is_active != 0 && cuDevicePrimaryCtxRetain(&context, device) == Status::success)
        (void)cuDevicePrimaryCtxRelease_v2(device);
    return context;
}

std::vector<void *> Driver::primaries() const {
    std::vector<void *> contexts;
    int count = 0;
    (void)cuDeviceGetCount(&count);
    for (Device device = 0; device < count; ++device) {
        if (Context context = primary_of(device)) contexts.push_back(context);
    }
    return contexts;
}

Recipe Driver::recipe(const Site &site) const {
    Device device = 0;
    (void)in_context(site.context, [&] { return cuCtxGetDevice(&device); });
    const bool is_primary = site.context == primary_of(device);
    return {.provider = "cuda:" + std::to_string(device),
            .table = table,
            .context = is_primary ? nullptr : site.context,
            .why_plain = obstacle_to_pages(*this, device),
            .name = is_primary ? "run" + std::to_string(device) : ""};
}

std::shared_ptr<Place> device_place(void *context) {
    const Site site{Vendor::cuda, context, nullptr, false};
    return the<Blocks>().place_at(site, [&] { return the<Driver>().recipe(site); });
}

}  // namespace cistern::run::cuda

void cistern::run::add_cuda_hooks(Hooks &hooks) {
    using enum Symbol;
    using cuda::Shared;
    hooks.set({cuMemAlloc_v2}, Shared::allocate_on_device);
    hooks.set({cuMemAllocPitch_v2}, cuda::allocate_pitched);
    hooks.set({cuMemAllocHost_v2}, Shared::allocate_on_host);
    hooks.set({cuMemHostAlloc}, Shared::allocate_with_flags);
    hooks.set_free({cuMemFree_v2}, &Shared::free<true, false>);
    hooks.set_free({cuMemFreeHost}, &Shared::free<false, true>);
    hooks.set_free({cuMemFreeAsync, cuMemFreeAsync_ptsz}, Shared::free_on_stream);
    hooks.set({cuMemGetInfo_v2}, Shared::tell_memory);
    hooks.set({cuDeviceTotalMem_v2}, Shared::tell_total);
    hooks.set({cuStreamBeginCapture, cuStreamBeginCapture_ptsz, cuStreamBeginCapture_v2,
               cuStreamBeginCapture_v2_ptsz, cuStreamBeginCaptureToGraph,
               cuStreamBeginCaptureToGraph_ptsz},
              Shared::begin_capture);
    hooks.set({cuStreamEndCapture, cuStreamEndCapture_ptsz}, Shared::end_capture);
    hooks.set({cuCtxEnablePeerAccess}, cuda::enable_peer);
    hooks.set({cuDevicePrimaryCtxRetain}, cuda::retain_primary);
    hooks.set({cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2}, cuda::release_primary);
    hooks.set({cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset_v2}, cuda::reset_primary);
    hooks.set({cuCtxDestroy, cuCtxDestroy_v2}, cuda::destroy_context);
    hooks.set({cuCtxAttach}, cuda::attach);
    hooks.set({cuCtxDetach}, cuda::detach);
    hooks.set({cuCtxFromGreenCtx}, cuda::note_green);
    hooks.set({cuGreenCtxDestroy}, cuda::destroy_green);
    hooks.set({cuStreamDestroy_v2}, Shared::destroy_stream);
    hooks.set({cuGetProcAddress, cuGetProcAddress_v2}, cuda::look_up);
}
