// What the sources of the HIP face share.
#pragma once

#include <set>

#include "test/drivers/gpu/face.hpp"
#include "test/drivers/hip/exports.hpp"

namespace cistern::gpu::hip {

using simulated::Error;
using simulated::Handle;
using simulated::handle;
using simulated::Machine;
using simulated::Refusal;
using simulated::store;

// 5, 6 or 7: which release this library imitates. See form.cpp.
extern const int major_version;

// What HIP knows and the machine does not. Use it only inside a call's body.
struct Runtime {
    struct Capture {
        CaptureMode mode;
        uint64_t thread;
    };

    std::set<Stream> streams;
    std::map<Handle, Capture> captures;  // by the stream that began it
    std::set<uintptr_t> exported;
    std::map<uintptr_t, size_t> reservations;  // the sizes of these two
    std::map<uintptr_t, size_t> mappings;
    std::map<Page, int> pages;  // their devices
    std::map<Event, std::weak_ptr<simulated::Queue>> recorded_on;
    std::set<Event> outlived_their_stream;                   // from the start of its destruction
    std::map<uintptr_t, simulated::Points> unwritten_words;  // and the last write queued for each
    std::map<uintptr_t, uint32_t> buffer_ids;                // by the allocation's start
};

Runtime &runtime();

// Any call starts the runtime, and makes device 0 current on a thread that has none. Neither is
// counted. It returns what stands in the way.
Error start(const char *symbol);
// Translates the error, and keeps it as this thread's last.
Status finish(Error error);

using Body = std::function<void(Machine &)>;

// The default arguments make the exported function's own name the one that is counted.
inline Status simulate(const Body &body, const char *symbol = __builtin_FUNCTION()) {
    const Error error = start(symbol);
    if (error == Error::no_device) return finish(error);
    return simulated::Face<finish>::simulate(body, simulated::Needs::initialization, symbol);
}

inline Status query(const std::function<bool(Machine &)> &passed,
                    const char *symbol = __builtin_FUNCTION()) {
    const Error error = start(symbol);
    return error == Error::no_device ? finish(error)
                                     : simulated::Face<finish>::query(passed, symbol);
}

// The machine's handle for one of HIP's.
inline Handle resolve(Machine &machine, Stream stream) {
    static_assert(per_thread_stream == simulated::per_thread_stream);
    machine.violations.require(handle(stream) != legacy_stream || major_version >= 7,
                               Error::invalid_handle, "hipStreamLegacy is taken for a pointer");
    return stream == nullptr ? simulated::legacy_stream : handle(stream);
}

inline int device_of(Machine &machine, Stream stream) {
    return machine.contexts.device_of(machine.streams.queue(resolve(machine, stream))->context);
}

}  // namespace cistern::gpu::hip
