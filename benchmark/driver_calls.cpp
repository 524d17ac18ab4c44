#include "benchmark/driver_calls.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bitset>
#include <cstdint>
#include <string_view>

#include "src/replay/errors.hpp"

namespace cistern::benchmark {
namespace {

// Without their suffixes, such as _v2.
constexpr auto allocating =
    std::to_array<std::string_view>({"cuMemAlloc", "cuMemAllocPitch", "cuMemAllocHost",
                                     "cuMemHostAlloc", "cuMemAllocManaged", "cuMemCreate"});
constexpr auto others = std::to_array<std::string_view>(
    {"cuMemFree", "cuMemFreeHost", "cuMemMap", "cuMemSetAccess", "cuMemUnmap", "cuMemRelease"});

constexpr int driver_api_domain = 1;
constexpr int entering_site = 0;
constexpr uint32_t id_limit = 4096;  // CUDA 13 numbers under a thousand functions

std::bitset<id_limit> allocates;
// cuMemFreeAsync also takes plain allocations. It counts unless the driver's own pool is in use.
std::bitset<id_limit> allocates_from_pool;
std::bitset<id_limit> frees_in_order;
std::atomic<bool> uses_pool;
std::atomic<size_t> allocations;
std::atomic<size_t> all_calls;

// CUPTI's record of a call starts with the site.
void on_call(void * /*user_data*/, int /*domain*/, uint32_t id, const void *record) {
    if (*static_cast<const int *>(record) != entering_site) return;
    if (allocates_from_pool[id]) uses_pool = true;
    if (allocates_from_pool[id] || (frees_in_order[id] && uses_pool)) return;
    ++all_calls;
    if (allocates[id]) ++allocations;
}

// It needs no SDK to build.
class Cupti {
public:
    Cupti() {
        for (const char *name : {"libcupti.so.13", "libcupti.so.12", "libcupti.so"}) {
            library_ = dlopen(name, RTLD_NOW | RTLD_LOCAL);
            if (library_ != nullptr) return;
        }
        throw replay::Failure(std::string{"CUPTI is not on the library path: "} + dlerror());
    }

    // The arguments must have the very types of the function's parameters.
    template <typename... Parameters>
    int attempt(const char *name, Parameters... arguments) const {
        void *address = dlsym(library_, name);
        if (address == nullptr) throw replay::Failure(std::string{"CUPTI has no "} + name);
        return reinterpret_cast<int (*)(Parameters...)>(address)(arguments...);
    }

    void call(const char *name, auto... arguments) const {
        const int result = attempt(name, arguments...);
        if (result == 0) return;
        const char *text = "an unknown error";
        attempt("cuptiGetResultString", result, &text);
        throw replay::Failure(std::string{name} + " failed with " + text);
    }

private:
    void *library_ = nullptr;
};

void subscribe() {
    const Cupti cupti;
    void *subscriber = nullptr;
    cupti.call("cuptiSubscribe", &subscriber, &on_call, static_cast<void *>(nullptr));
    for (uint32_t id = 1; id < id_limit; ++id) {
        const char *full_name = nullptr;
        if (cupti.attempt("cuptiGetCallbackName", driver_api_domain, id, &full_name) != 0) continue;
        std::string_view name = full_name;
        name = name.substr(0, name.find('_'));
        allocates[id] = std::ranges::count(allocating, name) != 0;
        allocates_from_pool[id] = name == "cuMemAllocAsync";
        frees_in_order[id] = name == "cuMemFreeAsync";
        if (allocates[id] || allocates_from_pool[id] || frees_in_order[id] ||
            std::ranges::count(others, name) != 0) {
            cupti.call("cuptiEnableCallback", uint32_t{1}, subscriber, driver_api_domain, id);
        }
    }
    if (allocates.none()) throw replay::Failure("CUPTI names no function that allocates");
}

}  // namespace

const std::string &start_counting_driver_calls() {
    static const std::string obstacle = []() -> std::string {
        try {
            subscribe();
            return {};
        } catch (const replay::Failure &failure) {
            return failure.what();
        }
    }();
    return obstacle;
}

DriverCalls take_driver_calls() {
    return {allocations.exchange(0), all_calls.exchange(0)};
}

}  // namespace cistern::benchmark
