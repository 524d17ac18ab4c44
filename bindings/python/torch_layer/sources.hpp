// The Cistern pools under PyTorch, and what they hold.
#pragma once

#include "history.hpp"

namespace cistern::torch {

// Blocks and scopes share it, so a pool that Python has closed goes with the last of them.
class Source {
public:
    Source(const Pool &its_pool, Owner its_owner, History &history)
        : pool{its_pool}, owner{std::move(its_owner)}, history_{history} {
        history.watch(pool.get(), owner);
    }
    Source(const Source &) = delete;
    Source &operator=(const Source &) = delete;
    ~Source() { history_.forget(pool.get()); }

    const Pool pool;
    const Owner owner;
    std::atomic<size_t> noted_bytes{0};  // what it held at the last look

private:
    History &history_;
};

using SourceRef = std::shared_ptr<Source>;

// Nothing that takes a pool's lock is done under its own.
class Sources {
public:
    using Stat = c10::CachingAllocator::Stat;

    // The spec of a device's shared pool is pattern, with its number in place of each mark.
    Sources(std::string pattern, std::string mark, History &history)
        : pattern_{std::move(pattern)}, mark_{std::move(mark)}, history_{history} {}

    // For this thread's allocations on that pool's device; null for the shared one.
    void use(cistern_pool *pool) {
        SourceRef source;
        if (pool != nullptr) {
            source = add(Pool{pool}, {static_cast<DeviceIndex>(Pool{pool}.info().device)});
            const std::lock_guard lock{lock_};
            open_in_python_.emplace(pool, source);
            has_had_scopes_ = true;
        }
        scope_ = std::move(source);
    }

    void forget(cistern_pool *pool) {
        std::unique_lock lock{lock_};
        const auto last = open_in_python_.extract(pool);
        lock.unlock();
    }

    const SourceRef &for_allocation(DeviceIndex device) {
        return has_had_scopes_ && scope_ != nullptr && scope_->owner.device == device
                   ? scope_
                   : shared(device);
    }

    // It lasts for ever, and so its copies count no references.
    const SourceRef &shared(DeviceIndex number) {
        if (!devices_[number].is_open) open_shared(number);
        return devices_[number].shared;
    }

    // A pool that is known already keeps its source.
    SourceRef add(const Pool &pool, const Owner &owner) {
        std::unique_lock lock{lock_};
        Device &device = devices_[owner.device];
        std::weak_ptr<Source> &known = device.all[pool.get()];
        if (SourceRef source = known.lock()) return source;
        const auto source = std::make_shared<Source>(pool, owner, history_);
        known = source;
        const std::set peers = device.peers;
        lock.unlock();
        for (const DeviceIndex peer : peers) cistern_pool_allow_peer(pool.get(), peer);
        return source;
    }

    void allow_peer(DeviceIndex device, DeviceIndex peer) {
        {
            const std::lock_guard lock{lock_};
            devices_[device].peers.insert(peer);
        }
        for (const SourceRef &source : on(device)) {
            if (source->owner.id == MempoolId_t{})
                check(cistern_pool_allow_peer(source->pool.get(), peer));
        }
    }

    std::vector<SourceRef> on(DeviceIndex device) {
        std::vector<SourceRef> sources;
        const std::lock_guard lock{lock_};
        std::erase_if(devices_[device].all, [&](const auto &entry) {
            SourceRef source = entry.second.lock();
            if (source == nullptr) return true;
            sources.push_back(std::move(source));
            return false;
        });
        return sources;
    }

    // After each allocation, so that no peak is missed.
    void note_growth(Source &source) {
        if (cistern_pool_held_bytes(source.pool.get()) != source.noted_bytes)
            held(source.owner.device);
    }

    // It is brought up to date, and then reset if that is asked for.
    [[gnu::noinline]] Stat held(DeviceIndex device, void (Stat::*reset)() = nullptr) {
        const std::vector<SourceRef> sources = on(device);
        const std::lock_guard lock{lock_};
        size_t bytes = 0;
        for (const SourceRef &source : sources)
            bytes += source->noted_bytes = cistern_pool_held_bytes(source->pool.get());
        Stat &stat = devices_[device].held;
        const auto before = static_cast<size_t>(stat.current);
        bytes >= before ? stat.increase(bytes - before) : stat.decrease(before - bytes);
        if (reset != nullptr) (stat.*reset)();
        return stat;
    }

private:
    struct Device {
        std::atomic<bool> is_open{false};
        SourceRef shared;
        SourceRef kept;
        std::map<cistern_pool *, std::weak_ptr<Source>> all;
        std::set<DeviceIndex> peers;
        Stat held;
    };

    [[gnu::noinline]] void open_shared(DeviceIndex number) {
        Device &device = devices_[number];
        std::string spec = pattern_;
        for (size_t at = 0; (at = spec.find(mark_)) != std::string::npos;)
            spec.replace(at, mark_.size(), std::to_string(number));
        const SourceRef source = add(
            opened_by([&](cistern_pool **pool) { return cistern_pool_open(spec.c_str(), pool); }),
            {number});
        const std::lock_guard lock{lock_};
        if (!device.is_open) {
            device.kept = source;
            device.shared = {SourceRef{}, source.get()};
            device.is_open = true;
        }
    }

    static inline thread_local SourceRef scope_;
    std::atomic<bool> has_had_scopes_{false};  // it is quicker to read
    const std::string pattern_;
    const std::string mark_;
    History &history_;
    std::mutex lock_;
    PerDevice<Device> devices_;
    std::map<cistern_pool *, SourceRef> open_in_python_;
};

}  // namespace cistern::torch
