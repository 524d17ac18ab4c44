// PyTorch's memory history, and the trackers that hear of each event.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "common.hpp"

namespace cistern::torch {

// Whose a Cistern pool's memory is.
struct Owner {
    DeviceIndex device;
    MempoolId_t id{};  // unless it is null, the segments are from that MemPool's own allocator
};

inline std::vector<cistern_region_info> regions_of(cistern_pool *pool, const void *start = nullptr,
                                                   size_t size = SIZE_MAX) {
    std::vector<cistern_region_info> regions;
    cistern_region_walk(
        pool, start, size,
        [](const cistern_region_info *region, void *all) {
            static_cast<decltype(regions) *>(all)->push_back(*region);
        },
        &regions);
    return regions;
}

inline bool is_second_mapping(const cistern_region_info &region) {
    return region.home != nullptr && region.home != region.base;
}

class History {
public:
    struct Event {
        TraceEntry::Action action;
        Owner owner;
        const void *address;
        size_t size;
        cudaStream_t stream = nullptr;
        Context context = nullptr;
    };

    // What the calling thread's entries carry.
    struct Notes {
        std::vector<std::string> compile_contexts;
        std::string user_metadata;
        Context cause;
    };
    static Notes &notes() {
        static thread_local Notes own;
        return own;
    }

    // While it lasts, the segments that come and go on this thread have this stack.
    class Cause {
    public:
        explicit Cause(const Context &context) : is_set_{context != nullptr} {
            if (is_set_) notes().cause = context;
        }
        Cause(const Cause &) = delete;
        Cause &operator=(const Cause &) = delete;
        ~Cause() {
            if (is_set_) notes().cause = nullptr;
        }

    private:
        const bool is_set_;
    };

    [[nodiscard]] bool is_heard() const { return is_recording() || has_trackers_; }
    [[nodiscard]] bool is_recording() const { return is_enabled_; }

    // It may need the interpreter, so no lock may be held.
    [[nodiscard]] Context context(RecordContext least) const {
        const CreateContextFn gather = gather_;
        return gather != nullptr && when_ >= least ? gather() : nullptr;
    }
    [[nodiscard]] bool traces_allocations() const { return when_ >= RecordContext::ALLOC; }

    void configure(bool is_enabled, CreateContextFn gather, size_t most_entries, RecordContext when,
                   bool clears, const std::vector<std::string> &skipped) {
        TORCH_CHECK(when == RecordContext::NEVER || gather != nullptr);
        std::set<TraceEntry::Action> actions;
        for (const std::string &name : skipped)
            actions.insert(c10::CachingDeviceAllocator::parseTraceEntryAction(name));
        if (is_enabled) listen();
        const std::lock_guard lock{lock_};
        if (clock_ == nullptr)
            clock_ = std::make_unique<c10::ApproximateClockToUnixTimeConverter>();
        is_enabled_ = is_enabled;
        gather_ = gather;
        when_ = is_enabled ? when : RecordContext::NEVER;
        most_entries_ = std::max<size_t>(most_entries, 1);
        skipped_ = std::move(actions);
        if (is_enabled && !clears) return;
        for (auto &entries : entries_) entries.clear();
        annotations_.clear();
    }

    void add_tracker(AllocatorTraceTracker tracker) {
        listen();
        const std::lock_guard lock{lock_};
        trackers_.push_back(std::move(tracker));
        has_trackers_ = true;
    }

    // Whether it is shown as a segment of its own. The rest join their neighbours, as PyTorch's
    // expandable segments do. A tracker may register a plain allocation, and must see it whole.
    [[nodiscard]] bool is_whole(const cistern_region_info &region, const Owner &owner) const {
        return owner.id != MempoolId_t{} || (region.home == nullptr && has_trackers_);
    }

    void watch(cistern_pool *pool, Owner owner) {
        const std::lock_guard lock{lock_};
        owners_.emplace(pool, owner);
    }

    // Others may keep the pool open.
    void forget(cistern_pool *pool) {
        if (is_heard()) {
            for (const cistern_region_info &region : regions_of(pool))
                note(CISTERN_REGION_UNMAPPING, region);
        }
        const std::lock_guard lock{lock_};
        owners_.erase(owners_.find(pool));
    }

    // Trackers hear only of what has happened, and not of how it is shown.
    enum class Audience : uint8_t { all, history };

    void add(const Event &event, Audience audience = Audience::all,
             const std::string *metadata = nullptr) {
        const Notes &own = notes();
        TraceEntry entry{event.action,
                         event.owner.device,
                         reinterpret_cast<size_t>(event.address),
                         event.size,
                         event.stream,
                         event.owner.id,
                         c10::getApproximateTime(),
                         event.context,
                         own.compile_contexts.empty() ? "N/A" : own.compile_contexts.back(),
                         metadata != nullptr ? *metadata : own.user_metadata};
        const std::lock_guard lock{lock_};
        for (const AllocatorTraceTracker &tracker : trackers_) {
            if (audience == Audience::all) tracker(entry);
        }
        if (is_enabled_ && !skipped_.contains(event.action))
            keep(entries_[event.owner.device], std::move(entry));
    }

    void annotate(const std::vector<std::pair<std::string, std::string>> &metadata) {
        if (!is_enabled_) return;
        Annotation annotation{c10::cuda::current_device(), c10::getApproximateTime()};
        for (const auto &[name, value] : metadata) annotation.recordUserMetadata(name, value);
        const std::lock_guard lock{lock_};
        keep(annotations_, std::move(annotation));
    }

    void copy_to(SnapshotInfo &snapshot) {
        const std::lock_guard lock{lock_};
        if (!is_enabled_) return;
        const auto copy = [nanoseconds = clock_->makeConverter()](const auto &kept, auto &shown) {
            shown.assign(kept.begin(), kept.end());
            for (auto &entry : shown) entry.time_.t_ = nanoseconds(entry.time_.approx_t_) / 1000;
        };
        for (size_t device = 0; device < snapshot.device_traces.size(); ++device)
            copy(entries_.at(device), snapshot.device_traces[device]);
        copy(annotations_, snapshot.external_annotations);
    }

private:
    using Annotation = c10::CachingDeviceAllocator::AnnotationEntry;

    template <typename Entry>
    void keep(std::deque<Entry> &entries, Entry entry) {
        while (entries.size() >= most_entries_) entries.pop_front();
        entries.push_back(std::move(entry));
    }

    // Not before it is needed: a host pool gives back less once anybody listens.
    void listen() {
        check(cistern_region_add_callback(
            [](cistern_region_event event, const cistern_region_info *region, void *self) {
                static_cast<History *>(self)->note(event, *region);
            },
            this));
    }

    void note(cistern_region_event event, const cistern_region_info &region) noexcept {
        if (!is_heard() || is_second_mapping(region) ||
            (event != CISTERN_REGION_MAPPED && event != CISTERN_REGION_UNMAPPING))
            return;
        std::unique_lock lock{lock_};
        const auto found = owners_.find(region.pool);
        if (found == owners_.end()) return;
        const Owner owner = found->second;
        lock.unlock();
        const bool comes = event == CISTERN_REGION_MAPPED;
        const auto whole = comes ? TraceEntry::SEGMENT_ALLOC : TraceEntry::SEGMENT_FREE;
        const auto part = comes ? TraceEntry::SEGMENT_MAP : TraceEntry::SEGMENT_UNMAP;
        try {
            add({is_whole(region, owner) ? whole : part, owner, region.base, region.size, nullptr,
                 notes().cause});
        } catch (const std::exception &error) {
            TORCH_WARN("a tracker of Cistern's segments has failed: ", error.what());
        }
    }

    std::atomic<bool> is_enabled_{false};
    std::atomic<bool> has_trackers_{false};
    std::atomic<RecordContext> when_{RecordContext::NEVER};
    std::atomic<CreateContextFn> gather_{nullptr};

    // A pool may be locked when this is taken.
    std::mutex lock_;
    std::multimap<cistern_pool *, Owner> owners_;
    std::vector<AllocatorTraceTracker> trackers_;
    std::set<TraceEntry::Action> skipped_;
    size_t most_entries_ = 1;
    PerDevice<std::deque<TraceEntry>> entries_;
    std::deque<Annotation> annotations_;
    std::unique_ptr<c10::ApproximateClockToUnixTimeConverter> clock_;
};

}  // namespace cistern::torch
