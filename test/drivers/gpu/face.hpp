// What every vendor's face needs to turn an exported function into a call of the machine.
#pragma once

#include <cstring>

#include "test/drivers/gpu/driver.hpp"

namespace cistern::simulated {

inline Handle handle(const void *opaque) {
    return reinterpret_cast<Handle>(opaque);
}

template <typename Opaque>
void store(Opaque **out, Handle value) {
    *out = reinterpret_cast<Opaque *>(value);
}

// A vendor's IPC handle is an array of bytes.
template <typename IpcHandle>
void store_legacy(IpcHandle *out, const LegacyHandle &legacy) {
    *out = {};
    std::memcpy(out->bytes.data(), &legacy, sizeof legacy);
}

template <typename IpcHandle>
LegacyHandle legacy_in(const IpcHandle &given) {
    LegacyHandle legacy{};
    std::memcpy(&legacy, given.bytes.data(), sizeof legacy);
    return legacy;
}

// ToStatus gives the vendor's code for an Error. The default arguments make the exported
// function's own name the one that is counted.
template <auto ToStatus>
struct Face {
    using Body = std::function<void(Machine &)>;

    static auto simulate(const Body &body, Needs needs = Needs::initialization,
                         const char *symbol = __builtin_FUNCTION()) {
        return ToStatus(call(symbol, needs, body));
    }

    static auto on_device(int device, const Body &body, const char *symbol = __builtin_FUNCTION()) {
        const auto checked = [&](Machine &machine) {
            machine.contexts.check_device(device);
            body(machine);
        };
        return simulate(checked, Needs::initialization, symbol);
    }

    // "Not yet" is common, and too dear to throw.
    static auto query(const std::function<bool(Machine &)> &passed,
                      const char *symbol = __builtin_FUNCTION()) {
        bool ready = false;
        const Error error =
            call(symbol, Needs::initialization, [&](Machine &machine) { ready = passed(machine); });
        return ToStatus(error == Error::none && !ready ? Error::not_ready : error);
    }
};

}  // namespace cistern::simulated
