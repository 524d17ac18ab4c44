#include "test/drivers/gpu/machine.hpp"

#include <algorithm>

namespace cistern::simulated {
namespace {

// Large transfers go through a buffer of this size. Every pattern's size divides it.
constexpr size_t buffer_bytes = size_t{64} << 10;

}  // namespace

void Machine::prefer_context() {
    if (profile.always_needs_a_context && contexts.top() == 0) {
        throw Refusal{Error::invalid_context};
    }
}

size_t Machine::empty_context(Handle context) {
    const size_t handles = streams.abandon(context);
    scheduler.run(scheduler.tails(context));
    return handles + memory.abandon(context);
}

void Machine::release_context(Handle context) {
    if (contexts.release(context)) abandoned += empty_context(context);
}

void Machine::reset_device(int device) {
    const Handle context = Contexts::primary(device);
    if (!contexts.alive(context)) return;
    contexts.reset(context);
    empty_context(context);
    memory.forget_peers_of(device);
}

uintptr_t Machine::allocate(Kind kind, size_t size) {
    const int device = current_device();
    captures.check_unsafe_call();
    return memory.allocate({kind, device}, size, contexts.current());
}

void Machine::free(uintptr_t address, bool pinned) {
    const Handle context = contexts.current();
    captures.check_unsafe_call();
    scheduler.wait(scheduler.tails(context));
    memory.free(address, pinned);
}

void Machine::copy(uintptr_t dst, uintptr_t src, size_t size, Handle stream) {
    const auto to = memory.classify(dst);
    const auto from = memory.classify(src);
    if (to && from && to->kind == Kind::device && from->kind == Kind::device &&
        to->device != from->device) {
        const int device = contexts.device_of(streams.queue(stream)->context);
        violations.require(
            memory.is_granted({dst, size}, device) && memory.is_granted({src, size}, device),
            Error::invalid_value, "no access to another device's mapped pages");
    }
    queue_copy(dst, src, size, stream);
}

void Machine::copy_peer(uintptr_t dst, int dst_device, uintptr_t src, int src_device, size_t size,
                        Handle stream) {
    const auto is_on = [&](uintptr_t address, int device) {
        const auto placement = memory.classify(address);
        return placement && (placement->kind != Kind::device || placement->device == device);
    };
    violations.require(is_on(dst, dst_device) && is_on(src, src_device), Error::invalid_value,
                       "the memory is not on the device that was named");
    queue_copy(dst, src, size, stream);
}

void Machine::queue_copy(uintptr_t dst, uintptr_t src, size_t size, Handle stream) {
    const Span to{dst, size};
    const Span from{src, size};
    const bool to_driver = memory.check_span(to);
    std::vector<uint8_t> staged;
    if (!memory.check_span(from)) staged.assign(host_bytes(src), host_bytes(src) + size);

    auto action = [this, to, from, to_driver, staged = std::move(staged)] {
        std::vector<uint8_t> buffer(std::min(to.size, buffer_bytes));
        for (size_t done = 0; done < to.size; done += buffer_bytes) {
            const size_t part = std::min(buffer_bytes, to.size - done);
            if (staged.empty()) memory.read({from.begin + done, part}, buffer.data());
            const uint8_t *bytes = staged.empty() ? buffer.data() : staged.data() + done;
            if (to_driver) {
                memory.write({to.begin + done, part}, bytes);
            } else {
                std::copy_n(bytes, part, host_bytes(to.begin + done));
            }
        }
    };
    const bool from_driver = memory.classify(src).has_value();
    streams.submit(stream, {.action = std::move(action), .touches = {to, from_driver ? from : to}});
    if (!to_driver) scheduler.wait({tail(streams.queue(stream))});
}

void Machine::fill(uintptr_t dst, std::span<const uint8_t> pattern, size_t count, Handle stream) {
    const Span to{dst, count * pattern.size()};
    violations.require(streams.queue(stream)->context == contexts.current(), Error::invalid_handle,
                       "the stream belongs to another context than the current one");
    violations.require(dst % pattern.size() == 0 && (count == 0 || memory.check_span(to)),
                       Error::invalid_value, "not aligned memory of the driver's");
    auto action = [this, to, bytes = std::vector(pattern.begin(), pattern.end())] {
        std::vector<uint8_t> buffer = bytes;
        while (buffer.size() < std::min(to.size, buffer_bytes)) {
            const auto half = static_cast<ptrdiff_t>(buffer.size());
            buffer.resize(2 * buffer.size());
            std::copy_n(buffer.begin(), half, buffer.begin() + half);
        }
        for (size_t done = 0; done < to.size; done += buffer_bytes) {
            memory.write({to.begin + done, std::min(buffer_bytes, to.size - done)}, buffer.data());
        }
    };
    streams.submit(stream, {.action = std::move(action), .touches = {to, to}});
}

void Machine::stall(Handle stream, uintptr_t word, uint32_t value) {
    const auto placement = memory.classify(word);
    violations.require(placement && placement->kind == Kind::pinned, Error::invalid_value,
                       "the word is not in pinned memory");
    const auto gate = [this, word, value] {
        const auto *live = reinterpret_cast<const uint32_t *>(host_bytes(word));
        return !memory.classify(word) || __atomic_load_n(live, __ATOMIC_ACQUIRE) >= value;
    };
    streams.submit(stream, {.gate = gate});
}

void Machine::launch(Handle executable, Handle stream) {
    const Graph &graph = graphs.find(executable);
    for (const Work &node : graph.nodes) streams.submit(stream, node);
    streams.submit(stream, {.gate = [held = graph.objects] { return true; }});
}

}  // namespace cistern::simulated
