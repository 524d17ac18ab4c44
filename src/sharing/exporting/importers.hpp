// The processes that have mapped an exporter's shares: its side of their seats.
#pragma once

#include <chrono>
#include <list>
#include <set>
#include <span>

#include "src/sharing/seat.hpp"

namespace cistern::sharing {

// Unless a function says otherwise, the caller holds exports_lock.
class Importers {
public:
    explicit Importers(const Table &table);  // throws Error

    // These two need no lock. attend has work while the second is readable.
    [[nodiscard]] const platform::Descriptor &door() const { return door_; }
    [[nodiscard]] const platform::Descriptor &news() const { return news_; }

    // Takes in new seats, clears those that were left, and reminds. 0, or the errno for which a
    // seat has to wait.
    int attend();

    // The marks of all that is open. It throws Error.
    std::set<uint64_t> read_opens();

    // These two have importers unmap what the table no longer shows. The first leaves time for a
    // share to come back, as it does when blocks are sent over and over. The second waits until
    // only what is open is left, or for that long; its caller holds no lock.
    void remind_later();
    void recall(uint64_t timeout_ms);

    // In a forked child, in place of the destructor.
    void close_descriptors();

private:
    using Clock = std::chrono::steady_clock;

    struct Importer {
        [[nodiscard]] std::span<const std::atomic<uint64_t>> marks() const;
        [[nodiscard]] bool has_answered() const { return memory->answers != answers_at_ring; }
        void ring();

        platform::Descriptor socket;
        platform::SharedMemory<const SeatMemory> memory;
        // Of the first ring that it has not answered.
        uint64_t answers_at_ring = UINT64_MAX;
        Clock::time_point rung_at;
    };

    enum class Holding : uint8_t { nothing, open, cached };

    int admit(const platform::Descriptor &way_in);
    [[nodiscard]] Holding withdrawn_at(const Importer &importer) const;
    void remind();

    const Table &table_;
    platform::Descriptor news_;
    platform::Descriptor door_;
    platform::Descriptor hall_;  // the door's other end
    platform::Descriptor alarm_;
    bool is_alarm_set_ = false;
    std::list<Importer> all_;
    uint64_t admissions_ = 0;
};

}  // namespace cistern::sharing
