// Streams and events: their handles, and what each one waits for.
#pragma once

#include "test/drivers/gpu/captures.hpp"
#include "test/drivers/gpu/contexts.hpp"

namespace cistern::simulated {

// Both mean a stream of the current context. A face maps its vendor's handles to these.
inline constexpr Handle legacy_stream = 1;
inline constexpr Handle per_thread_stream = 2;

class Streams {
public:
    Streams(const Profile &profile, Violations &violations, Contexts &contexts,
            Scheduler &scheduler, Captures &captures)
        : profile_(profile),
          violations_(violations),
          contexts_(contexts),
          scheduler_(scheduler),
          captures_(captures) {}

    // The newest destroyed handle comes back first, with a fresh id.
    Handle create(bool blocking);
    void destroy(Handle stream);
    const std::shared_ptr<Queue> &queue(Handle stream) { return find(stream).queue; }
    uint64_t id(Handle stream);
    CaptureState capture_state(Handle stream);
    bool is_spoiled(Handle stream) {
        return captures_.state(*queue(stream)) == CaptureState::spoiled;
    }
    // Also its id and its graph, which are stored only for an active one.
    template <typename Id, typename Opaque>
    CaptureState describe_capture(Handle stream, Id *id, Opaque **graph) {
        const CaptureState state = capture_state(stream);
        if (state != CaptureState::active) return state;
        *id = captures_.point(*queue(stream)).id;
        *graph = reinterpret_cast<Opaque *>(captures_.graph(*queue(stream)));
        return state;
    }

    void submit(Handle stream, Work work);
    // What a query or a synchronisation waits for, once the capture rules have allowed one.
    Points stream_points(Handle stream);
    Points event_points(Handle event);
    Points context_points(Handle context);

    Handle create_event();
    void destroy_event(Handle event);
    bool is_captured(Handle event) { return find_event(event).captured.id != 0; }
    void record(Handle event, Handle stream);
    void wait(Handle stream, Handle event);

    // Destroys the context's streams and events, and returns how many of them were observed.
    size_t abandon(Handle context);
    void count(Resources &resources) const;

private:
    struct Stream {
        Owner owner;
        uint64_t id;
        std::shared_ptr<Queue> queue;
    };

    struct Event {
        Owner owner;
        Points points{};
        CapturePoint captured{};
    };

    Stream make(Handle context, bool blocking);
    Stream &find(Handle stream);
    Stream &default_stream(Handle context, uint64_t thread);
    Event &find_event(Handle event);
    Event &event_in(Handle event, Handle context);
    // Checks a use of the stream, and returns what it waits for besides the stream's own work.
    Points begin_use(Handle stream);

    const Profile &profile_;
    Violations &violations_;
    Contexts &contexts_;
    Scheduler &scheduler_;
    Captures &captures_;
    std::map<Handle, Stream> streams_;
    std::map<std::pair<Handle, uint64_t>, Stream> defaults_;  // by context and thread; 0 is legacy
    std::vector<Handle> destroyed_;
    std::map<Handle, Event> events_;
    Handle last_stream_ = 0x5000'0000;
    Handle last_event_ = 0xe000'0000;
    uint64_t next_id_ = 0;
};

}  // namespace cistern::simulated
