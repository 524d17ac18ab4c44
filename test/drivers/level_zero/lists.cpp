// The Level Zero face: immediate command lists, and what is appended to them.
#include <atomic>
#include <utility>

#include "test/drivers/level_zero/face.hpp"

namespace cistern::gpu::level_zero {
namespace {

// Calls are serialised inside the machine, so only a count outside it shows two threads at a list.
Status append(List list, const std::function<void(Machine &, ListState &)> &body,
              const char *symbol = __builtin_FUNCTION()) {
    static std::array<std::atomic<int>, 4096> appenders{};
    std::atomic<int> &count = appenders.at(handle(list) / 16 % appenders.size());
    const int weight = caller().observed ? 1 : 0;
    const bool is_alone = count.fetch_add(weight) == 0 || weight == 0;
    const auto checked = [&](Machine &machine) {
        if (!is_alone) machine.violations.note("two threads appended to one list at once");
        ListState &state = find(machine, State::of(machine).lists, list);
        const Within within{machine, state.context};
        State::of(machine).quirks.share_engine(machine, list, [&] { body(machine, state); });
    };
    const Status status = Face::simulate(checked, simulated::Needs::initialization, symbol);
    count -= weight;
    return status;
}

// The machine runs every list in order, so it can only say where a device would not have.
void begin_command(Machine &machine, ListState &list, bool has_events = false) {
    require(machine, !has_events, "only a barrier's events are simulated");
    if (std::exchange(list.has_loose_command, true) && !list.is_in_order)
        machine.violations.note("no barrier orders it behind the command before");
}

// The harness's commands stand for kernels that follow pointers, so the driver cannot know what
// they need to be resident.
void check_reach(Machine &machine, const ListState &list, const void *ptr) {
    const auto placement = machine.memory.classify(handle(ptr));
    if (!placement || placement->kind != Kind::device) return;
    State &state = State::of(machine);
    const Holding &holding = *state.holding_at(ptr);
    require_one_context(machine, list.context, holding.context);
    require(machine, holding.page == nullptr || placement->device == list.device,
            "a peer would reach only one of the range's pages, and that may be a stale one");
    if (!caller().observed) {
        if (!holding.is_resident) machine.violations.note("the memory is not resident");
        return;
    }
    require(machine,
            placement->device == list.device || machine.can_reach(list.device, placement->device),
            "the list's device has no path to the memory");
}

EventState &event_for(Machine &machine, const ListState &list, Event event) {
    State &state = State::of(machine);
    EventState &own = find(machine, state.events, event);
    require_one_context(machine, list.context, state.pools.at(own.pool).context);
    return own;
}

}  // namespace

extern "C" {

Status zeCommandListCreateImmediate(Context context, Device device,
                                    const QueueDescriptor *descriptor, List *list) {
    return Face::simulate([&](Machine &machine) {
        require(machine,
                typed(machine, descriptor).ordinal <= compute_ordinal &&
                    descriptor->mode == queue_asynchronous,
                "not an asynchronous list of one of the engines");
        const bool is_in_order =
            (descriptor->flags & queue_in_order) != 0 && machine.profile.level_zero_minor >= 7;
        const ListState state{handle(context), number_of(machine, device), descriptor->ordinal,
                              is_in_order};
        const Within within{machine, state.context};
        store(list, machine.streams.create(false));
        State::of(machine).lists[handle(*list)] = state;
    });
}

Status zeCommandListDestroy(List list) {
    return Face::simulate([&](Machine &machine) {
        require(machine, machine.streams.queue(handle(list))->pending.empty(),
                "the list is not idle");
        machine.streams.destroy(handle(list));
        State::of(machine).lists.erase(handle(list));
    });
}

Status zeCommandListGetContextHandle(List list, Context *context) {
    return Face::simulate([&](Machine &machine) {
        require_api(machine, 9);
        store(context, find(machine, State::of(machine).lists, list).context);
    });
}

Status zeCommandListHostSynchronize(List list, uint64_t timeout_ns) {
    return Face::query([&](Machine &machine) {
        require_api(machine, 6);
        const simulated::Points end{tail(machine.streams.queue(handle(list)))};
        if (timeout_ns == forever) machine.scheduler.wait(end);
        return machine.scheduler.passed(end);
    });
}

Status zeCommandListAppendBarrier(List list, Event signal, uint32_t wait_count, Event *waits) {
    return append(list, [&](Machine &machine, ListState &state) {
        require(machine, wait_count <= 1, "only one wait is simulated");
        EventState *awaited = wait_count == 0 ? nullptr : &event_for(machine, state, waits[0]);
        EventState *own = signal == nullptr ? nullptr : &event_for(machine, state, signal);
        require(machine, own == nullptr || (own->signal.empty() && !*own->host_has_signalled),
                "the event has not been reset");
        simulated::Work work;
        if (awaited == nullptr) {
            state.has_loose_command = false;
        } else if (!awaited->signal.empty()) {
            work.after = awaited->signal;
        } else {
            require(machine, !caller().observed, "nothing will signal the event");
            work.gate = [signalled = awaited->host_has_signalled] { return *signalled; };
        }
        machine.streams.submit(handle(list), std::move(work));
        const simulated::Point end = tail(machine.streams.queue(handle(list)));
        if (awaited != nullptr) awaited->waits.push_back(end);
        if (own == nullptr) return;
        own->signal = {end};
        if (std::exchange(own->was_signalled_in_order, state.is_in_order) && !state.is_in_order)
            *own->host_has_signalled = machine.profile.intel_quirks;
    });
}

Status zeCommandListAppendMemoryCopy(List list, void *dst, const void *src, size_t size,
                                     Event signal, uint32_t wait_count, Event * /*waits*/) {
    return append(list, [&](Machine &machine, ListState &state) {
        begin_command(machine, state, signal != nullptr || wait_count != 0);
        check_reach(machine, state, dst);
        check_reach(machine, state, src);
        for (const void *side : {src, static_cast<const void *>(dst)})
            State::of(machine).quirks.use(machine, list, side);
        if (Quirks::queue_host_copy(machine, list, dst, src, size)) return;
        const auto to = machine.memory.classify(handle(dst));
        const auto from = machine.memory.classify(handle(src));
        if (!to || !from) return machine.copy(handle(dst), handle(src), size, handle(list));
        machine.copy_peer(handle(dst), to->device, handle(src), from->device, size, handle(list));
    });
}

Status zeCommandListAppendMemoryFill(List list, void *dst, const void *pattern, size_t pattern_size,
                                     size_t size, Event signal, uint32_t wait_count,
                                     Event * /*waits*/) {
    bool is_too_long = false;
    const Status status = append(list, [&](Machine &machine, ListState &state) {
        is_too_long = state.ordinal == copy_ordinal && pattern_size > 1;
        if (is_too_long) return;
        begin_command(machine, state, signal != nullptr || wait_count != 0);
        check_reach(machine, state, dst);
        require(machine, size % pattern_size == 0, "not a multiple of the pattern");
        State::of(machine).quirks.use(machine, list, dst);
        machine.fill(handle(dst), {static_cast<const uint8_t *>(pattern), pattern_size},
                     size / pattern_size, handle(list));
    });
    return is_too_long ? Status::invalid_size : status;
}

Status zeCommandListAppendMemoryPrefetch(List list, const void *ptr, size_t size) {
    return append(list, [&](Machine &machine, ListState &state) {
        begin_command(machine, state);
        machine.prefetch({handle(ptr), size}, state.device, handle(list));
    });
}

// It takes effect at once.
Status zeCommandListAppendMemAdvise(List list, Device device, const void *ptr, size_t size,
                                    Advice advice) {
    return append(list, [&](Machine &machine, const ListState &) {
        const bool is_for_host = advice >= Advice::set_prefers_host;
        if (is_for_host && machine.profile.level_zero_minor < 7)
            throw Refusal{Error::invalid_value};
        // The machine's values are one higher, and it has one preference for host and devices.
        const unsigned value = static_cast<unsigned>(advice) - (is_for_host ? 6 : 0);
        require(machine, value <= 3, "the advice is not simulated");
        machine.advise({handle(ptr), size}, static_cast<simulated::Advice>(value + 1),
                       is_for_host ? simulated::host : number_of(machine, device));
    });
}

}  // extern "C"

}  // namespace cistern::gpu::level_zero
