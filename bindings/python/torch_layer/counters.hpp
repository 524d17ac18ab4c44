// PyTorch's statistics of live blocks.
//
// Each thread counts its own calls, with no atomic step, and has a share of the room under each
// peak. Only one that has used up its share takes the lock, adds up all threads, and deals again.
#pragma once

#include <pthread.h>

#include <cistern/plugin/kit.hpp>

#include "common.hpp"

namespace cistern::torch {

// It is never destroyed.
class Counters {
public:
    enum Quantity : uint8_t { blocks, bytes, requested_bytes, quantity_count };

    // Unlike a thread_local's, a key's destructor runs again after a tensor that is freed late.
    Counters() {
        const auto vacate = [](void *seat) { static_cast<Seat *>(seat)->is_taken = false; };
        TORCH_CHECK(pthread_key_create(&key_, vacate) == 0, "no thread-specific key is left");
    }

    void add(DeviceIndex device, size_t size, size_t requested_size) {
        Tallies &own = own_seat().devices[device];
        for_each_figure(size, requested_size, [&](size_t figure, int64_t amount) {
            Tally &tally = own[figure];
            increase(tally.added, amount);
            if (tally.net() > tally.ceiling) [[unlikely]]
                deal(device, figure, tally, false);
        });
    }

    void remove(DeviceIndex device, size_t size, size_t requested_size) {
        Tallies &own = own_seat().devices[device];
        for_each_figure(size, requested_size, [&](size_t figure, int64_t amount) {
            increase(own[figure].removed, amount);
        });
    }

    [[nodiscard]] size_t live_bytes(DeviceIndex device) {
        return static_cast<size_t>(sum(device, figure_of(all, bytes)).current);
    }

    [[nodiscard]] c10::CachingAllocator::StatArray read(DeviceIndex device, Quantity quantity) {
        c10::CachingAllocator::StatArray stats;
        const std::lock_guard lock{lock_};
        for (const size_t group : {all, small, large}) {
            const Stat &noted = noted_[device][figure_of(group, quantity)];
            Stat &stat = stats[group] = sum(device, figure_of(group, quantity));
            stat.peak = std::max(stat.current, noted.peak);
            stat.allocated -= noted.allocated;
            stat.freed -= noted.freed;
        }
        return stats;
    }

    void reset_peaks(DeviceIndex device) {
        for (size_t figure = 0; figure < figure_count; ++figure)
            deal(device, figure, own_seat().devices[device][figure], true);
    }

    void reset_totals(DeviceIndex device) {
        const std::lock_guard lock{lock_};
        for (size_t figure = 0; figure < figure_count; ++figure) {
            const Stat now = sum(device, figure);
            noted_[device][figure].allocated = now.allocated;
            noted_[device][figure].freed = now.freed;
        }
    }

private:
    using Stat = c10::CachingAllocator::Stat;

    // As in PyTorch's arrays.
    static constexpr size_t all = 0;
    static constexpr size_t small = 1;
    static constexpr size_t large = 2;
    static constexpr size_t figure_count = size_t{3} * quantity_count;

    struct Tally {
        [[nodiscard]] int64_t net() const { return added - removed; }

        std::atomic<int64_t> added{0};
        std::atomic<int64_t> removed{0};
        std::atomic<int64_t> ceiling{0};  // those of all seats add up to the peak
    };
    using Tallies = std::array<Tally, figure_count>;

    // The next thread to take it counts on from where the last stopped.
    struct Seat {
        PerDevice<Tallies> devices;
        std::atomic<bool> is_taken{true};
        Seat *next = nullptr;
    };

    static size_t figure_of(size_t group, Quantity quantity) {
        return group * quantity_count + quantity;
    }

    template <typename Count>
    static void for_each_figure(size_t size, size_t requested_size, Count count) {
        const auto count_in = [&](size_t group) {
            count(figure_of(group, blocks), 1);
            count(figure_of(group, bytes), static_cast<int64_t>(size));
            count(figure_of(group, requested_bytes), static_cast<int64_t>(requested_size));
        };
        count_in(all);
        count_in(is_small(size) ? small : large);
    }

    static void increase(std::atomic<int64_t> &own, int64_t amount) {
        own.store(own.load(std::memory_order_relaxed) + amount, std::memory_order_release);
    }

    Seat &own_seat() {
        void *seat = pthread_getspecific(key_);
        return seat != nullptr ? *static_cast<Seat *>(seat) : take_seat();
    }

    // With no lock, since a forked child may free.
    [[gnu::noinline]] Seat &take_seat() {
        Seat *seat = seats_;
        while (seat != nullptr && seat->is_taken.exchange(true)) seat = seat->next;
        if (seat == nullptr) {
            seat = new Seat{.next = seats_};
            ++seat_count_;
            while (!seats_.compare_exchange_weak(seat->next, seat)) {
            }
        }
        pthread_setspecific(key_, seat);
        return *seat;
    }

    // Beside other threads' calls, the current amount may be too low, and never too high.
    Stat sum(DeviceIndex device, size_t figure) {
        Stat stat;
        for (Seat *seat = seats_; seat != nullptr; seat = seat->next)
            stat.allocated += seat->devices[device][figure].added;
        for (Seat *seat = seats_; seat != nullptr; seat = seat->next)
            stat.freed += seat->devices[device][figure].removed;
        stat.current = std::max<int64_t>(0, stat.allocated - stat.freed);
        return stat;
    }

    // The thread that asks gets over half of the room.
    [[gnu::noinline]] void deal(DeviceIndex device, size_t figure, Tally &asker,
                                bool restarts_peak) {
        const std::lock_guard lock{lock_};
        const int64_t current = sum(device, figure).current;
        int64_t &peak = noted_[device][figure].peak;
        peak = restarts_peak ? current : std::max(peak, current);
        int64_t left = peak;
        for (Seat *seat = seats_; seat != nullptr; seat = seat->next) {
            Tally &tally = seat->devices[device][figure];
            if (&tally == &asker) continue;
            const int64_t ceiling = tally.net() + (peak - current) / (2 * seat_count_);
            tally.ceiling.store(ceiling, std::memory_order_relaxed);
            left -= ceiling;
        }
        asker.ceiling.store(left, std::memory_order_relaxed);
    }

    pthread_key_t key_{};
    std::atomic<Seat *> seats_{nullptr};
    alignas(64) kit::Lock lock_;
    std::atomic<int64_t> seat_count_{0};
    PerDevice<std::array<Stat, figure_count>> noted_{};  // the peaks, and the totals at their reset
};

}  // namespace cistern::torch
