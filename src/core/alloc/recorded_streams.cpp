#include "src/core/alloc/recorded_streams.hpp"

#include <algorithm>
#include <cistern/plugin/kit.hpp>

#include "src/core/base/locks.hpp"

namespace cistern::core {

cistern_status RecordedStreams::add(const void *block, void *stream) {
    return guarded([&] {
        cistern_stream_info info;
        check(describe_stream(*provider_, stream, info));
        void *event = nullptr;
        check(provider_->streams.create_event(provider_->streams.state, stream, &event));
        const auto destroy = [&](void *spare) {
            provider_->streams.destroy_event(provider_->streams.state, spare);
        };
        std::unique_ptr<void, decltype(destroy)> unless_kept{event, destroy};
        const std::lock_guard lock{locks::tables};
        if (events_.try_emplace({reinterpret_cast<uintptr_t>(block), info.id}, event).second) {
            (void)unless_kept.release();
            if (filter_ != nullptr) filter_->add(reinterpret_cast<uintptr_t>(block));
        }
    });
}

cistern_status RecordedStreams::wait_for_all() {
    return wait_between(0, UINTPTR_MAX);
}

cistern_status RecordedStreams::wait_between(uintptr_t first, uintptr_t last) {
    for (;;) {
        std::unique_lock lock{locks::tables};
        const auto found = events_.lower_bound({first, 0});
        if (found == events_.end() || found->first.first > last) return CISTERN_OK;
        const auto entry = awaited_.insert(events_.extract(found));
        lock.unlock();

        const cistern_stream_ops &ops = provider_->streams;
        cistern_status status =
            ops.record_event_everywhere(provider_->streams.state, entry->second, 1);
        if (status == CISTERN_OK)
            status = ops.synchronize_event(provider_->streams.state, entry->second);
        if (status == CISTERN_OK)
            status = ops.destroy_event(provider_->streams.state, entry->second);
        lock.lock();
        auto node = awaited_.extract(entry);
        // The stream may have been recorded on the block again meanwhile.
        const Key key = node.key();
        if (status == CISTERN_OK || !events_.insert(std::move(node)).inserted) count_out(key);
        if (status != CISTERN_OK) return status;
    }
}

cistern_status RecordedStreams::release(void *stream) {
    const auto &ops = provider_->streams;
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
    CISTERN_TRY(ops.synchronize_stream(ops.state, stream));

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
    for (const auto &[key, event] : spent) {
        ops.destroy_event(ops.state, event);
        count_out(key);
    }
    return CISTERN_OK;
}

}  // namespace cistern::core
