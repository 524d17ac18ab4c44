// The machine's calls about where memory is and who can reach it: hints, registration and peers.
#include "test/drivers/gpu/machine.hpp"

namespace cistern::simulated {

void Machine::check_location(int device) const {
    if (device != host) contexts.check_device(device);
    if (!profile.concurrent_managed_access) throw Refusal{Error::invalid_value};
}

void Machine::prefetch(Span span, int device, Handle stream) {
    check_location(device);
    auto action = [span, device, hints = memory.hints_for(span)] { hints->prefetch(span, device); };
    streams.submit(stream, {.action = std::move(action), .touches = {span, span}});
}

void Machine::advise(Span span, Advice advice, int device) {
    if (advice != Advice::set_coarse_grain && advice != Advice::unset_coarse_grain) {
        check_location(device);
    }
    captures.check_unsafe_call();
    memory.hints_for(span)->advise(span, advice, device);
}

void Machine::pin(Span span) {
    const int device = current_device();
    captures.check_unsafe_call();
    memory.pin(span, device, contexts.current());
}

void Machine::unpin(uintptr_t address) {
    const Handle context = contexts.current();
    captures.check_unsafe_call();
    if (profile.unpinning_waits) scheduler.wait(scheduler.tails(context));
    memory.unpin(address);
}

bool Machine::can_reach(int accessor, int owner) const {
    contexts.check_device(accessor);
    contexts.check_device(owner);
    return profile.peers && accessor != owner;
}

void Machine::enable_peer(int accessor, int owner) {
    if (!can_reach(accessor, owner)) throw Refusal{Error::no_peer_path};
    memory.enable_peer(accessor, owner);
}

}  // namespace cistern::simulated
