// What a pool holds of its provider's memory, and its limit. Any thread may call.
#pragma once

#include <cistern/pool.h>

#include <cistern/plugin/kit.hpp>

#include "src/core/base/error.hpp"
#include "src/core/base/locks.hpp"
#include "src/support/assert.hpp"

namespace cistern::core {

class Accounting {
public:
    // For a pool that is about to open.
    void restart(size_t limit_bytes) {
        limit_bytes_ = limit_bytes;
        promised_bytes_ = held_bytes_ = peak_held_bytes_ = moved_pages_ = 0;
    }

    [[nodiscard]] size_t limit_bytes() const { return limit_bytes_; }
    [[nodiscard]] size_t held_bytes() const { return held_bytes_; }

    [[nodiscard]] size_t allowed_bytes() const {
        const size_t limit = limit_bytes_;
        return limit - std::min(limit, held_bytes_.load());
    }

    // False if it holds more.
    bool set_limit(size_t limit_bytes) {
        const std::lock_guard lock{locks::regions};
        if (promised_bytes_ > limit_bytes) return false;
        limit_bytes_ = limit_bytes;
        return true;
    }

    void restart_peak() { peak_held_bytes_ = held_bytes_.load(); }

    // take() asks the provider for size bytes, unless that would pass the limit.
    template <typename Take>
    cistern_status hold(size_t size, Take take) {
        if (!promise(size)) {
            return fail(CISTERN_OUT_OF_MEMORY, "%s more would pass the limit of %s",
                        kit::SizeText{size}.c_str(), kit::SizeText{limit_bytes_}.c_str());
        }
        if (const cistern_status status = take(); status != CISTERN_OK) {
            promised_bytes_ -= size;
            return status;
        }
        const size_t held = held_bytes_ += size;
        size_t peak = peak_held_bytes_;
        while (peak < held && !peak_held_bytes_.compare_exchange_weak(peak, held)) {
        }
        return CISTERN_OK;
    }

    void release(size_t size) {
        CISTERN_ASSERT(size <= held_bytes_);
        held_bytes_ -= size;
        promised_bytes_ -= size;
    }

    void count_moved_page() { ++moved_pages_; }
    void add_imported(size_t size) { imported_bytes_ += size; }
    void remove_imported(size_t size) { imported_bytes_ -= size; }

    // All but what is live. dropped_bytes are those that a suspend has given back.
    [[nodiscard]] cistern_stats stats(size_t dropped_bytes) const {
        cistern_stats now{};
        const size_t held = held_bytes_;
        now.suspended_bytes = std::min(held, dropped_bytes);
        now.held_bytes = held - now.suspended_bytes;
        now.peak_held_bytes = std::max(now.held_bytes, peak_held_bytes_.load());
        now.limit_bytes = limit_bytes_;
        now.moved_pages = moved_pages_;
        now.imported_bytes = imported_bytes_;
        return now;
    }

private:
    bool promise(size_t size) {
        const std::lock_guard lock{locks::regions};
        if (size > limit_bytes_ - promised_bytes_) return false;
        promised_bytes_ += size;
        return true;
    }

    // The promised bytes rise, and the limit changes, only under locks::regions.
    std::atomic<size_t> limit_bytes_{SIZE_MAX};
    std::atomic<size_t> promised_bytes_{0};  // held, or being asked of the provider
    std::atomic<size_t> held_bytes_{0};
    std::atomic<size_t> peak_held_bytes_{0};
    std::atomic<size_t> moved_pages_{0};
    std::atomic<size_t> imported_bytes_{0};
};

}  // namespace cistern::core
