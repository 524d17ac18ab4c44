// The gaps that unmapping has made in a provider's reservations. Each parts one of the kernel's
// mappings into three, and a process can have only so many, about 65,000.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cistern/plugin/kit.hpp>
#include <cstring>
#include <mutex>

namespace cistern::os {

class Gaps {
public:
    // False, and nothing is noted, if it would make one too many.
    bool open(uintptr_t begin, uintptr_t end) { return set(begin, end, true); }

    // With no room for both sides of a gap that it parts, the upper is forgotten.
    void close(uintptr_t begin, uintptr_t end) { set(begin, end, false); }

private:
    // A fork does not wait for every caller of a provider, so a child takes over what its parent
    // held. The edges may then be out of order, which only makes the count wrong.
    class Lock {
    public:
        void lock() {
            kit::wait_until([this, self = getpid()] { return holder_.exchange(self) != self; });
        }

        void unlock() { holder_ = 0; }

    private:
        std::atomic<pid_t> holder_{0};
    };

    bool set(uintptr_t begin, uintptr_t end, bool is_gap) {
        const std::lock_guard lock{lock_};
        uintptr_t *const stop = edges_.data() + count_;
        uintptr_t *first = std::lower_bound(edges_.data(), stop, begin);
        uintptr_t *last = std::upper_bound(first, stop, end);
        const auto differs_at = [&](const uintptr_t *edge) {
            return ((edge - edges_.data()) % 2 != 0) != is_gap;
        };
        std::array<uintptr_t, 2> added{};
        size_t added_count = 0;
        if (differs_at(first)) added[added_count++] = begin;
        if (differs_at(last)) added[added_count++] = end;
        const size_t count = count_ - static_cast<size_t>(last - first) + added_count;
        if (count > edges_.size() || (count > count_ && all_counts_ >= most_edges)) {
            if (!is_gap) *first = begin;
            return false;
        }
        std::memmove(first + added_count, last, static_cast<size_t>(stop - last) * sizeof *last);
        std::copy_n(added.begin(), added_count, first);
        all_counts_ += count - std::exchange(count_, count);
        return true;
    }

    static constexpr size_t most_edges = 4096;  // of all providers together
    static inline constinit std::atomic<size_t> all_counts_{0};

    Lock lock_;
    size_t count_ = 0;
    std::array<uintptr_t, 512> edges_{};  // in order: a gap's beginning, its end, and so on
};

}  // namespace cistern::os
