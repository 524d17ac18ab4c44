// The Level Zero face: events, and their pools.
#include "test/drivers/level_zero/face.hpp"

namespace cistern::gpu::level_zero {
namespace {

// That the work could have run is not enough: someone must have seen that it has.
EventState &idle_event(Machine &machine, Event event) {
    EventState &state = find(machine, State::of(machine).events, event);
    const auto has_run = [](const simulated::Points &points) {
        return std::all_of(points.begin(), points.end(),
                           [](const auto &point) { return point.queue->done >= point.position; });
    };
    require(machine, has_run(state.signal), "a list has yet to signal the event");
    require(machine, has_run(state.waits), "a list has yet to wait for the event");
    return state;
}

}  // namespace

extern "C" {

Status zeEventPoolCreate(Context context, const EventPoolDescriptor *descriptor,
                         uint32_t /*device_count*/, Device * /*devices*/, EventPool *pool) {
    return Face::simulate([&](Machine &machine) {
        require(machine, typed(machine, descriptor).flags == event_pool_host_visible,
                "the host could not see the events");
        const Within within{machine, handle(context)};
        // It takes one of the machine's events for a handle, so that a leak of it is counted.
        store(pool, machine.streams.create_event());
        State::of(machine).pools[handle(*pool)] = {handle(context),
                                                   std::vector<bool>(descriptor->count)};
    });
}

Status zeEventPoolDestroy(EventPool pool) {
    return Face::simulate([&](Machine &machine) {
        auto &pools = State::of(machine).pools;
        const std::vector<bool> &is_taken = find(machine, pools, pool).is_taken;
        require(machine, std::count(is_taken.begin(), is_taken.end(), true) == 0,
                "the pool still has events");
        machine.streams.destroy_event(handle(pool));
        pools.erase(handle(pool));
    });
}

Status zeEventCreate(EventPool pool, const EventDescriptor *descriptor, Event *event) {
    return Face::simulate([&](Machine &machine) {
        State &state = State::of(machine);
        PoolState &home = find(machine, state.pools, pool);
        const uint32_t index = typed(machine, descriptor).index;
        require(machine, index < home.is_taken.size() && !home.is_taken[index],
                "no such vacant place in the pool");
        require(machine, descriptor->signal_scope == event_scope_host,
                "its signal would leave writes in the device's caches");
        const Within within{machine, home.context};
        store(event, machine.streams.create_event());
        home.is_taken[index] = true;
        state.events[handle(*event)] = {handle(pool), index};
    });
}

Status zeEventDestroy(Event event) {
    return Face::simulate([&](Machine &machine) {
        const EventState &own = idle_event(machine, event);
        State &state = State::of(machine);
        machine.streams.destroy_event(handle(event));
        state.pools.at(own.pool).is_taken[own.index] = false;
        state.events.erase(handle(event));
    });
}

Status zeEventHostReset(Event event) {
    return Face::simulate([&](Machine &machine) {
        EventState &state = idle_event(machine, event);
        state = {.pool = state.pool,
                 .index = state.index,
                 .was_signalled_in_order = state.was_signalled_in_order};
    });
}

Status zeEventHostSignal(Event event) {
    return Face::simulate([&](Machine &machine) {
        *find(machine, State::of(machine).events, event).host_has_signalled = true;
    });
}

// Any timeout short of for ever ends before queued work runs.
Status zeEventHostSynchronize(Event event, uint64_t timeout_ns) {
    return Face::query([&](Machine &machine) {
        const EventState &state = find(machine, State::of(machine).events, event);
        if (*state.host_has_signalled) return true;
        if (timeout_ns != forever)
            return !state.signal.empty() && machine.scheduler.passed(state.signal);
        require(machine, !state.signal.empty(), "nothing will signal the event");
        machine.scheduler.wait(simulated::Points{state.signal});
        return true;
    });
}

}  // extern "C"

}  // namespace cistern::gpu::level_zero
