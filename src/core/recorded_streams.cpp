#include "src/core/recorded_streams.hpp"

#include <algorithm>
#include <cistern/plugin/kit.hpp>

#include "src/core/locks.hpp"
#include "src/core/log.hpp"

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
        const auto entry = awaited_.insert(events_.extract(found));
        lock.unlock();

        const cistern_stream_ops &ops = provider.streams;
        cistern_status status =
            ops.record_event_everywhere(provider.streams.state, entry->second, 1);
        if (status == CISTERN_OK)
            status = ops.synchronize_event(provider.streams.state, entry->second);
        if (status == CISTERN_OK) status = ops.destroy_event(provider.streams.state, entry->second);
        lock.lock();
        auto node = awaited_.extract(entry);
        if (status == CISTERN_OK) continue;
        events_.insert(std::move(node));
        return status;
    }
}

cistern_status RecordedStreams::release(const cistern_provider &provider, void *stream) {
    const auto &ops = provider.streams;
    cistern_stream_info info{sizeof info, 0, 0};
    const cistern_status described = ops.describe_stream(ops.state, stream, &info);
    if (described != CISTERN_OK || (info.flags & CISTERN_STREAM_EXCLUSIVE) == 0) return described;
    const auto has_stream = [&](const auto &entries) {
        return std::any_of(entries.begin(), entries.end(),
                           [&](const auto &entry) { return entry.first.second == info.id; });
    };
    std::unique_lock lock{locks::tables};
    if (!has_stream(events_) && !has_stream(awaited_)) return CISTERN_OK;
    lock.unlock();
    if (const cistern_status status = ops.synchronize_stream(ops.state, stream);
        status != CISTERN_OK)
        return status;

    kit::wait_until([&] {
        lock.lock();
        if (has_stream(awaited_)) lock.unlock();
        return lock.owns_lock();
    });
    std::map<Key, void *> spent;
    for (auto next = events_.begin(); next != events_.end();) {
        const auto entry = next++;
        if (entry->first.second == info.id) spent.insert(events_.extract(entry));
    }
    lock.unlock();
    for (const auto &entry : spent) ops.destroy_event(ops.state, entry.second);
    return CISTERN_OK;
}

}  // namespace cistern::core
