#include "src/core/provider/streams.hpp"

#include "src/core/base/log.hpp"

namespace cistern::core {

cistern_status describe_stream(const cistern_provider &provider, void *stream,
                               cistern_stream_info &info) {
    info = {sizeof info, 0, 0};
    const cistern_status status =
        provider.streams.describe_stream(provider.streams.state, stream, &info);
    if (status != CISTERN_OK || (info.flags & CISTERN_STREAM_CAPTURING) == 0) return status;
    return fail(CISTERN_UNSUPPORTED,
                "%s: the stream is being captured into a graph; allocate before the capture and "
                "free after it",
                provider.name.c_str());
}

void wait_for_context(const cistern_provider &provider) {
    const auto &ops = provider.streams;
    if (!is_present(ops)) return;
    void *stream = nullptr;
    void *event = nullptr;
    check(ops.create_stream(ops.state, &stream));
    cistern_status status = ops.create_event(ops.state, stream, &event);
    if (status == CISTERN_OK) status = ops.record_event_everywhere(ops.state, event, 1);
    if (status == CISTERN_OK) status = ops.synchronize_event(ops.state, event);
    if (event != nullptr)
        insist("an event is left over", [&] { return ops.destroy_event(ops.state, event); });
    insist("a stream is left over", [&] { return ops.destroy_stream(ops.state, stream); });
    check(status);
}

}  // namespace cistern::core
