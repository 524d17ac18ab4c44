#include "src/core/recorded_streams.hpp"

#include "src/core/locks.hpp"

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

cistern_status RecordedStreams::add(const cistern_provider &provider, const void *block,
                                    void *stream) {
    return guarded([&] {
        cistern_stream_info info;
        check(describe_stream(provider, stream, info));
        void *event = nullptr;
        check(provider.streams.create_event(provider.streams.state, stream, &event));
        const auto destroy = [&](void *spare) {
            provider.streams.destroy_event(provider.streams.state, spare);
        };
        std::unique_ptr<void, decltype(destroy)> unless_kept{event, destroy};
        const std::lock_guard lock{locks::tables};
        if (events_.try_emplace({reinterpret_cast<uintptr_t>(block), info.id}, event).second) {
            (void)unless_kept.release();
        }
    });
}

cistern_status RecordedStreams::wait_for(const cistern_provider &provider, const void *block) {
    const auto address = reinterpret_cast<uintptr_t>(block);
    return wait_between(provider, address, address);
}

cistern_status RecordedStreams::wait_for_all(const cistern_provider &provider) {
    return wait_between(provider, 0, UINTPTR_MAX);
}

cistern_status RecordedStreams::wait_between(const cistern_provider &provider, uintptr_t first,
                                             uintptr_t last) {
    for (;;) {
        std::unique_lock lock{locks::tables};
        const auto found = events_.lower_bound({first, 0});
        if (found == events_.end() || found->first.first > last) return CISTERN_OK;
        auto entry = events_.extract(found);
        lock.unlock();

        const cistern_stream_ops &ops = provider.streams;
        cistern_status status = ops.record_event_everywhere(provider.streams.state, entry.mapped());
        if (status == CISTERN_OK)
            status = ops.synchronize_event(provider.streams.state, entry.mapped());
        if (status == CISTERN_OK)
            status = ops.destroy_event(provider.streams.state, entry.mapped());
        if (status == CISTERN_OK) continue;
        lock.lock();
        events_.insert(std::move(entry));
        return status;
    }
}

}  // namespace cistern::core
