// The capture group.
#include "providers/gpu/ops.hpp"
#include "providers/gpu/provider.hpp"

namespace cistern::gpu {
namespace {

using enum Action::Kind;

cistern_status identify(void *provider, void *stream, uint64_t *id) noexcept {
    Provider &self = Provider::from(provider);
    *id = 0;
    return self.run_on_stream({joins_captures, "identify a capture"}, stream,
                              [&] { return self.driver().capture_id(stream, *id); });
}

cistern_status watch(void *provider, void *stream, void (*gone)(void *), void *data) noexcept {
    Provider &self = Provider::from(provider);
    return self.run_on_stream({joins_captures, "watch a graph"}, stream,
                              [&] { return self.driver().watch_graph(stream, gone, data); });
}

}  // namespace

constinit const cistern_capture_ops capture_ops{sizeof capture_ops, identify, watch};

}  // namespace cistern::gpu
