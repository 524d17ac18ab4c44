// PyTorch's statistics of live blocks, which threads keep with no lock.
#pragma once

#include "common.hpp"

namespace cistern::torch {

class Counters {
public:
    enum Quantity : uint8_t { blocks, bytes, requested_bytes, quantity_count };

    void add(size_t size, size_t requested_size) {
        const size_t group = group_of(size);
        const Amounts amounts = amounts_of(size, requested_size);
        for (size_t quantity = 0; quantity < quantity_count; ++quantity) {
            Totals &totals = totals_[group - 1];
            const int64_t added = totals.added[quantity] += amounts[quantity];
            const int64_t own = added - totals.removed[quantity];
            raise(peaks_[group][quantity], own);
            raise(peaks_[all][quantity], own + current(small + large - group, quantity));
        }
    }

    void remove(size_t size, size_t requested_size) {
        const Amounts amounts = amounts_of(size, requested_size);
        for (size_t quantity = 0; quantity < quantity_count; ++quantity)
            totals_[group_of(size) - 1].removed[quantity] += amounts[quantity];
    }

    [[nodiscard]] size_t live_bytes() const { return static_cast<size_t>(current(all, bytes)); }

    [[nodiscard]] c10::CachingAllocator::StatArray read(Quantity quantity) const {
        c10::CachingAllocator::StatArray stats;
        for (const size_t group : {small, large}) {
            const Totals &totals = totals_[group - 1];
            stats[all].freed += stats[group].freed =
                totals.removed[quantity] - totals.removed_before[quantity];
            stats[all].allocated += stats[group].allocated =
                totals.added[quantity] - totals.added_before[quantity];
        }
        for (const size_t group : {all, small, large}) {
            stats[group].current = current(group, quantity);
            stats[group].peak = std::max(stats[group].current, peaks_[group][quantity].load());
        }
        return stats;
    }

    void reset_peaks() {
        for (const size_t group : {all, small, large}) {
            for (size_t quantity = 0; quantity < quantity_count; ++quantity)
                peaks_[group][quantity] = current(group, quantity);
        }
    }

    void reset_totals() {
        for (Totals &totals : totals_) {
            for (size_t quantity = 0; quantity < quantity_count; ++quantity) {
                totals.added_before[quantity] = totals.added[quantity].load();
                totals.removed_before[quantity] = totals.removed[quantity].load();
            }
        }
    }

private:
    using Amounts = std::array<int64_t, quantity_count>;
    using Figures = std::array<std::atomic<int64_t>, quantity_count>;

    // As in PyTorch's arrays.
    static constexpr size_t all = 0;
    static constexpr size_t small = 1;
    static constexpr size_t large = 2;

    // A call writes to one cache line.
    struct alignas(64) Totals {
        Figures added{};
        Figures removed{};
        Figures added_before{};  // the last reset
        Figures removed_before{};
    };

    static size_t group_of(size_t size) { return is_small(size) ? small : large; }
    static Amounts amounts_of(size_t size, size_t requested_size) {
        return {1, static_cast<int64_t>(size), static_cast<int64_t>(requested_size)};
    }

    static void raise(std::atomic<int64_t> &peak, int64_t value) {
        for (int64_t seen = peak; seen < value && !peak.compare_exchange_weak(seen, value);) {
        }
    }

    // Beside other threads' calls it may be too low, and never too high.
    [[nodiscard]] int64_t current(size_t group, size_t quantity) const {
        if (group == all) return current(small, quantity) + current(large, quantity);
        const int64_t added = totals_[group - 1].added[quantity];
        return std::max<int64_t>(0, added - totals_[group - 1].removed[quantity]);
    }

    std::array<Totals, 2> totals_;
    std::array<Figures, 3> peaks_{};
};

}  // namespace cistern::torch
