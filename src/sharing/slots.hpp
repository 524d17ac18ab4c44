// The numbers of the entries in a shared table. Giving one back allocates nothing, so cannot fail.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace cistern::sharing {

class Slots {
public:
    [[nodiscard]] bool are_all_taken(size_t limit) const {
        return free_.empty() && used_count_ == limit;
    }

    // How many were ever used: all are below it.
    [[nodiscard]] uint32_t used_count() const { return used_count_; }

    // Throws std::bad_alloc.
    uint32_t take() {
        if (free_.empty()) {
            if (free_.capacity() <= used_count_) free_.reserve(2 * size_t{used_count_} + 64);
            return used_count_++;
        }
        const uint32_t slot = free_.back();
        free_.pop_back();
        return slot;
    }

    void give_back(uint32_t slot) { free_.push_back(slot); }

private:
    uint32_t used_count_ = 0;
    std::vector<uint32_t> free_;  // it has room for all that were ever used
};

}  // namespace cistern::sharing
