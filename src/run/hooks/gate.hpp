// What each of the program's calls passes, so that a suspend can hold them back; and the graph
// captures that are open, which a wait for the whole device would spoil.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <shared_mutex>

namespace cistern::run {

class Gate {
public:
    // An open capture may go on, since a suspend must wait for its end.
    void enter() {
        while (++users_, is_closed_ && !has_captures()) {
            leave();
            std::unique_lock lock{mutex_};
            opened_.wait(lock, [this] { return !is_closed_; });
        }
    }
    void leave() { --users_; }

    void set_closed(bool is_closed) {
        const std::lock_guard lock{mutex_};
        is_closed_ = is_closed;
        opened_.notify_all();
    }
    [[nodiscard]] bool is_empty() const { return users_ == 0; }

    // Before the driver hears of it. It waits for the waits that have begun.
    void open_capture() {
        users_ += capture_weight;
        const std::lock_guard lock{waits_};
    }
    void close_capture() { users_ -= capture_weight; }
    [[nodiscard]] bool has_captures() const { return users_ >= capture_weight; }

    // Nothing if a capture is open. Else none opens until wait has returned.
    template <typename Wait>
    auto unless_capturing(Wait wait) -> std::optional<decltype(wait())> {
        if (has_captures()) return std::nullopt;
        const std::shared_lock lock{waits_};
        if (has_captures()) return std::nullopt;
        return wait();
    }

private:
    // Calls and captures share a word, so that one reading shows that there are none of either.
    static constexpr uint64_t capture_weight = uint64_t{1} << 32;

    std::atomic<uint64_t> users_{0};
    std::atomic<bool> is_closed_{false};
    std::mutex mutex_;
    std::condition_variable opened_;
    std::shared_mutex waits_;
};

}  // namespace cistern::run
