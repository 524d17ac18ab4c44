// What a driver call came to, in terms that every vendor shares.
#pragma once

namespace cistern::gpu {

enum class Outcome {
    ok,
    not_ready,
    out_of_memory,
    invalid,  // a value or a handle
    unsupported,
    declined,      // a hint that the device cannot follow
    already_done,  // by someone else in the process
    capturing,     // the call would land in a graph, or spoil one
    no_context,
    no_driver,  // the library is only a stub
    no_device,
    not_initialized,
    exiting,
    forked,
    reset,  // the context is not the one that it was
    failed,
};

struct [[nodiscard]] Result {
    Outcome outcome = Outcome::ok;
    int code = 0;                // the vendor's; 0 if no call was made; or worded_code
    const char *call = nullptr;  // the vendor's function

    explicit operator bool() const noexcept { return outcome == Outcome::ok; }

    // The next step's result, or this failure.
    template <typename Step>
    Result then(Step step) const noexcept {
        return *this ? step() : *this;
    }

    // Success in place of one kind of failure.
    Result ignoring(Outcome harmless) const noexcept {
        return outcome == harmless ? Result{} : *this;
    }

    // One kind of failure as another, from the same call.
    Result recast(Outcome from, Outcome to) const noexcept {
        return {outcome == from ? to : outcome, code, call};
    }
};

inline constexpr int worded_code = -1;

// A failure that is no call's. words is the whole cause, and must outlast the result.
constexpr Result because(Outcome outcome, const char *words) noexcept {
    return {outcome, worded_code, words};
}

inline constexpr Result no_bookkeeping =
    because(Outcome::out_of_memory, "the host has no memory left for bookkeeping");

}  // namespace cistern::gpu

// As CISTERN_TRY, for a call that gives a Result.
#define CISTERN_GPU_TRY(call)                        \
    do {                                             \
        const ::cistern::gpu::Result tried = (call); \
        if (!tried) return tried;                    \
    } while (false)
