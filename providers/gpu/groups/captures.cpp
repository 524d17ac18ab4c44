// The capture group.
#include "providers/gpu/ops.hpp"
#include "providers/gpu/provider.hpp"

namespace cistern::gpu {
namespace {

using enum Action::Kind;

cistern_status identify(Provider &self, void *stream, uint64_t *id) noexcept {
    *id = 0;
    void *graph = nullptr;
    return self.run_on_stream({joins_captures, "identify a capture"}, stream, [&] {
        // A spoiled capture has no id, and that is no failure.
        return self.driver().describe_capture(stream, *id, graph).ignoring(Outcome::capturing);
    });
}

// The graph holds a user object, and so do its copies and each launch that is in flight.
cistern_status watch(Provider &self, void *stream, void (*gone)(void *), void *data) noexcept {
    Driver &driver = self.driver();
    uint64_t id = 0;
    void *graph = nullptr;
    void *object = nullptr;
    return self.run_on_stream({joins_captures, "watch a graph"}, stream, [&] {
        return driver.describe_capture(stream, id, graph)
            .then([&] { return driver.create_user_object(gone, data, object); })
            .then([&] { return driver.share_user_object(object, graph); })
            // After a failure this reference is kept, since letting go would report the graph gone.
            .then([&] { return driver.release_user_object(object); });
    });
}

}  // namespace

constinit const cistern_capture_ops capture_ops{sizeof capture_ops, op<identify>, op<watch>};

}  // namespace cistern::gpu
