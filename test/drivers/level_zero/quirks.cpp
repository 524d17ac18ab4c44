// The Level Zero face: what Intel's driver does beyond the specification, where the profile asks.
#include <sys/mman.h>
#include <unistd.h>

#include "test/drivers/level_zero/face.hpp"

namespace cistern::gpu::level_zero {
namespace {

using namespace std::chrono_literals;
using simulated::host_bytes;
using simulated::Span;

void protect(Span span, int protection) {
    const uintptr_t start = span.begin - span.begin % static_cast<unsigned>(getpagesize());
    mprotect(host_bytes(start), span.end() - start, protection);
}

}  // namespace

void Quirks::share_engine(Machine &machine, List list, const std::function<void()> &append) {
    if (!machine.profile.intel_quirks) return append();
    const ListState &state = State::of(machine).lists.at(handle(list));
    simulated::Points &last = engines_[{state.device, state.ordinal}];
    machine.streams.submit(handle(list), {.after = last});
    append();
    last = {tail(machine.streams.queue(handle(list)))};
}

void Quirks::use(Machine &machine, List list, const void *ptr) {
    const auto placement = machine.memory.classify(handle(ptr));
    if (!machine.profile.intel_quirks || !placement) return;
    if (const auto found = simulated::holding(reservations, handle(ptr));
        found != reservations.end()) {
        machine.streams.submit(handle(list), {.action = [] {}, .touches = {found->second}});
    } else if (placement->kind == Kind::managed && !machine.profile.concurrent_managed_access) {
        const Span whole = machine.memory.allocation_around(handle(ptr));
        protect(whole, PROT_NONE);
        machine.streams.submit(handle(list),
                               {.action = [whole] { protect(whole, PROT_READ | PROT_WRITE); }});
    }
}

bool Quirks::queue_host_copy(Machine &machine, List list, void *dst, const void *src, size_t size) {
    const Span to{handle(dst), size};
    const Span from{handle(src), size};
    const bool writes_driver = machine.memory.check_span(to);
    if (!machine.profile.intel_quirks || writes_driver == machine.memory.check_span(from))
        return false;
    const auto copy = [&memory = machine.memory, to, from, writes_driver] {
        writes_driver ? memory.write(to, host_bytes(from.begin))
                      : memory.read(from, host_bytes(to.begin));
    };
    machine.streams.submit(handle(list), {.action = copy, .touches = {to, from}});
    return true;
}

void Quirks::keep(Machine &machine, const void *ptr, const Holding &freed) {
    constexpr size_t largest_kept_bytes = size_t{256} << 20;
    // Intel's time is 10 s.
    constexpr auto time_kept = 500ms;
    if (!machine.profile.intel_quirks || freed.size > largest_kept_bytes) return;
    if (freed.is_imported) {
        // It would serve only an allocation that asked for no caching, which none here does.
        if (!freed.is_uncached) ranges_[handle(ptr)] = {handle(ptr), freed.size};
    } else if (freed.device != nullptr && !freed.is_from_file) {
        device_memory_.push_back(
            {number_of(machine, freed.device), freed.size, Clock::now() + time_kept});
    }
}

bool Quirks::keeps_range_at(const void *ptr) const {
    return simulated::holding(ranges_, handle(ptr)) != ranges_.end();
}

std::optional<Span> Quirks::take_range(size_t size) {
    for (const auto &[address, range] : ranges_) {
        if (range.size >= size) return ranges_.extract(address).mapped();
    }
    return std::nullopt;
}

size_t Quirks::kept_bytes(int device) const {
    size_t bytes = 0;
    for (const Kept &kept : device_memory_)
        bytes += kept.device == device && Clock::now() < kept.until ? kept.size : 0;
    return bytes;
}

}  // namespace cistern::gpu::level_zero
