// The table of HIP's functions, what their statuses mean, and how to call them without a trace.
#pragma once

#include <atomic>
#include <cstdlib>

#include "providers/gpu/function.hpp"
#include "providers/gpu/hip/api.hpp"

namespace cistern::gpu::hip {

constexpr Outcome outcome_of(Status status) noexcept {
    if (status == Status::success) [[likely]]
        return Outcome::ok;
    switch (status) {
        case Status::not_ready:
            return Outcome::not_ready;
        case Status::out_of_memory:
            return Outcome::out_of_memory;
        case Status::invalid_value:
        case Status::invalid_device:
        case Status::invalid_handle:
        case Status::context_destroyed:
            return Outcome::invalid;
        case Status::peer_access_unsupported:
        case Status::not_supported:
            return Outcome::unsupported;
        case Status::capture_unsupported:
        case Status::capture_invalidated:
        case Status::capture_isolation:
        case Status::capture_implicit:
            return Outcome::capturing;
        case Status::peer_access_enabled:
        case Status::host_memory_registered:
            return Outcome::already_done;
        case Status::no_device:
            return Outcome::no_device;
        case Status::not_initialized:
            return Outcome::not_initialized;
        case Status::deinitialized:
            return Outcome::exiting;
        default:
            return Outcome::failed;
    }
}

// Whether one of the runtime's own environment variables is set to this.
inline bool has_setting(const char *name, char value) noexcept {
    const char *text = std::getenv(name);
    return text != nullptr && *text == value;
}

// A function that returns a value instead of a Status. It must be present.
template <typename Value, typename Parameter>
struct PlainFunction : Entry {
    Value operator()(Parameter argument) const noexcept {
        return reinterpret_cast<Value (*)(Parameter)>(address)(argument);
    }
};

#define CISTERN_HIP_WITH_STATUS(X) CISTERN_HIP_FUNCTIONS(X) CISTERN_HIP_NEWER_FUNCTIONS(X)
#define CISTERN_HIP_ALL(X) CISTERN_HIP_WITH_STATUS(X) CISTERN_HIP_PLAIN_FUNCTIONS(X)
// NOLINTBEGIN(bugprone-macro-parentheses)
#define CISTERN_HIP_PLAIN(Value, name, From) \
    PlainFunction<Value, From> name{{#name, Need::nothing}};
// NOLINTEND(bugprone-macro-parentheses)

class Functions {
public:
    Functions() noexcept {
        hipHostMalloc.substitute = &hipHostAlloc;
        hipHostFree.substitute = &hipFreeHost;
        hipMemsetD8Async.substitute = &hipMemsetAsync;
        hipStreamGetDevice.substitute = &hipGetStreamDeviceId;
    }

    CISTERN_HIP_WITH_STATUS(CISTERN_TABLE_MEMBER)
    CISTERN_HIP_PLAIN_FUNCTIONS(CISTERN_HIP_PLAIN)
    const std::array<Entry *, std::size({CISTERN_HIP_ALL(CISTERN_TABLE_NAME)})> entries{
        CISTERN_HIP_ALL(CISTERN_TABLE_ADDRESS)};

    // 0 until learn_version has succeeded.
    [[nodiscard]] int version() const noexcept { return version_.load(std::memory_order_relaxed); }

    // HIP answers this with no device too.
    Result learn_version() noexcept {
        if (version() != 0) return {};
        int found = 0;
        CISTERN_GPU_TRY(call(hipRuntimeGetVersion, &found));
        if (found < release(5)) return {Outcome::unsupported, 0, "the ABI of HIP 5"};
        version_.store(found, std::memory_order_relaxed);
        return {};
    }

    // HIP keeps a last error for each thread, which the host program would take for its own.
    // Before HIP 7 every call overwrites it, so none that was pending can be saved. From then on
    // only a failure does; if one was pending, ours stays in its place, lest the program see none.
    template <typename Callee, typename... Arguments>
    Result call(const Callee &callee, Arguments... arguments) const noexcept {
        const bool was_pending = version() >= release(7) && hipPeekAtLastError().code != 0;
        const Result result = callee(arguments...);
        if (result.code != 0 && !was_pending) (void)hipGetLastError();
        return result;
    }

    // As fetch, through call.
    template <typename Value, typename Out, typename Callee, typename... Arguments>
    Result call_for(Out &out, const Callee &callee, Arguments... arguments) const noexcept {
        return fetch<Value>(out, [&](Value *value) { return call(callee, value, arguments...); });
    }

    Result alloc_pinned(size_t size, void *&ptr) const noexcept {
        // Portable alone would lose the coherence that memory with no flags has.
        return call(hipHostMalloc.is_present() ? hipHostMalloc : hipHostAlloc, &ptr, size,
                    host_alloc_portable | host_alloc_mapped);
    }

    // A number above that of every earlier allocation, or 0 if there is none at the address. It is
    // on the fast path, and so does not look for a pending error: it fails only after a reset.
    Result identify(void *ptr, uint64_t &id) const noexcept {
        id = 0;  // some releases write only its lower half
        const Result result = hipPointerGetAttribute(&id, PointerAttribute::buffer_id, ptr);
        if (result.code != 0) (void)hipGetLastError();
        return result.ignoring(Outcome::invalid);
    }

private:
    std::atomic<int> version_{0};
};

}  // namespace cistern::gpu::hip
