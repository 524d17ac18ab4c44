// The replay loop, the same for every allocator that is measured.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "src/replay/errors.hpp"
#include "src/replay/trace.hpp"
#include "src/support/immovable.hpp"

namespace cistern::replay {

struct Timing {
    double cold_seconds = 0;
    double warm_ns_per_event = 0;
};

// What a pass tells its observer. This one, for timed passes, compiles to nothing.
struct NoObserver {
    void after_allocate(const Event & /*event*/, void * /*block*/) {}
    void before_free(const Event & /*event*/, void * /*block*/) {}
};

// An Allocator has these members; error describes the call that last returned false.
//     bool allocate(size_t size, void *stream, void **block);  // or an alignment second
//     bool free(void *block, void *stream);  // it may take the size too, last
//     void synchronize(void *stream);
//     std::string error();
// With allocate_in(partition, size, alignment, block) and release(partition), it keeps graphs'
// memory apart. With attempt(size), it tries the requests that failed in the program, untimed.
template <typename Allocator, typename Clock = std::chrono::steady_clock>
class Player : support::Immovable {
public:
    // streams holds a handle for each of the trace's streams.
    Player(const Trace &trace, Allocator &allocator, std::span<void *const> streams)
        : trace_(trace), allocator_(allocator), streams_(streams), blocks_(trace.slot_count) {}

    // Only a pass that failed leaves blocks.
    ~Player() {
        for (void *block : blocks_) {
            if (block != nullptr) free(block, streams_[0], 0);
        }
    }

    // The listener hears, while the clock is stopped, how many more events have been played.
    void tell_progress(std::function<void(size_t)> listener) { listener_ = std::move(listener); }

    // Returns the seconds that the trace's own events took. It leaves no block live and no work
    // pending, so every pass starts alike.
    template <typename Observer = NoObserver>
    double play(Observer &&observer = {}) {
        std::chrono::duration<double> elapsed{};
        std::span<const Attempt> attempts = trace_.attempts;
        for (std::span<const Event> rest = trace_.events;;) {
            const size_t played = trace_.events.size() - rest.size();
            for (; !attempts.empty() && attempts[0].events_before == played;
                 attempts = attempts.subspan(1)) {
                if constexpr (requires { allocator_.attempt(played); })
                    allocator_.attempt(attempts[0].size);
            }
            if (rest.empty()) break;
            const size_t count =
                std::min(listener_ ? slice_events : SIZE_MAX,
                         attempts.empty() ? rest.size() : attempts[0].events_before - played);
            const auto start = Clock::now();
            run(rest.first(count), observer);
            elapsed += Clock::now() - start;
            rest = rest.subspan(count);
            if (listener_) listener_(count);
        }
        run(trace_.closing_frees, observer);
        for (void *stream : streams_) allocator_.synchronize(stream);
        return elapsed.count();
    }

    template <typename AfterCold = void (*)()>
    Timing time(
        size_t warm_passes, AfterCold after_cold_pass = [] {}) {
        const double cold_seconds = play();
        after_cold_pass();
        double warm_seconds = 0;
        for (size_t pass = 0; pass < warm_passes; ++pass) warm_seconds += play();
        const auto warm_events = static_cast<double>(warm_passes * trace_.events.size());
        return {cold_seconds, warm_seconds * 1e9 / warm_events};
    }

private:
    static constexpr size_t slice_events = 4096;
    static constexpr bool has_partitions = requires { &Allocator::allocate_in; };

    template <typename Observer>
    void run(std::span<const Event> events, Observer &observer) {
        // Locals, which the compiler need not load again after each call.
        void **const blocks = blocks_.data();
        void *const *const streams = streams_.data();
        for (const Event &event : events) {
            void *&block = blocks[event.slot];
            if (event.action == Action::allocate) {
                if (!allocate(event, streams[event.stream], &block)) fail(event);
                observer.after_allocate(event, block);
            } else {
                observer.before_free(event, block);
                if constexpr (has_partitions) {
                    if (event.partition != 0) [[unlikely]]
                        allocator_.release(event.partition);
                }
                if (!free(block, streams[event.stream], event.size)) fail(event);
                block = nullptr;
            }
        }
    }

    bool allocate(const Event &event, void *stream, void **block) {
        if constexpr (has_partitions) {
            if (event.partition != 0) [[unlikely]]
                return allocator_.allocate_in(event.partition, event.size, event.alignment(),
                                              block);
        }
        if constexpr (requires { allocator_.allocate(event.size, event.size, stream, block); }) {
            return allocator_.allocate(event.size, event.alignment(), stream, block);
        } else {
            return allocator_.allocate(event.size, stream, block);
        }
    }

    bool free(void *block, void *stream, size_t size) {
        if constexpr (requires { allocator_.free(block, stream, size); }) {
            return allocator_.free(block, stream, size);
        } else {
            return allocator_.free(block, stream);
        }
    }

    [[noreturn, gnu::cold, gnu::noinline]] void fail(const Event &event) {
        throw Failure(at_line(trace_.name, event.line, allocator_.error()));
    }

    const Trace &trace_;
    Allocator &allocator_;
    std::span<void *const> streams_;
    std::vector<void *> blocks_;
    std::function<void(size_t)> listener_;
};

}  // namespace cistern::replay
