// The table of Level Zero's functions, and what their statuses mean.
#pragma once

#include <algorithm>

#include "providers/gpu/function.hpp"
#include "providers/gpu/level_zero/api.hpp"

namespace cistern::gpu::level_zero {

constexpr Outcome outcome_of(Status status) noexcept {
    switch (status) {
        case Status::success:
            return Outcome::ok;
        case Status::not_ready:
            return Outcome::not_ready;
        case Status::out_of_host_memory:
        case Status::out_of_device_memory:
            return Outcome::out_of_memory;
        case Status::invalid_argument:
        case Status::invalid_null_handle:
        case Status::invalid_null_pointer:
        case Status::invalid_size:
        case Status::unsupported_size:
        case Status::unsupported_alignment:
        case Status::invalid_enumeration:
        case Status::unsupported_enumeration:
            return Outcome::invalid;
        case Status::unsupported_version:
        case Status::unsupported_feature:
            return Outcome::unsupported;
        case Status::uninitialized:
            return Outcome::not_initialized;
        default:
            return Outcome::failed;
    }
}

#define CISTERN_LEVEL_ZERO_ALL(X) \
    CISTERN_LEVEL_ZERO_FUNCTIONS(X) CISTERN_LEVEL_ZERO_NEWER_FUNCTIONS(X)

struct Functions {
    CISTERN_TABLE(CISTERN_LEVEL_ZERO_ALL);
};

struct ImportedPointers {
    CISTERN_TABLE(CISTERN_LEVEL_ZERO_IMPORTED_POINTERS);
};

// The loader exports every function, whether or not the driver implements it.
inline Result if_supported(Result result) noexcept {
    return result.outcome == Outcome::unsupported ? Result{} : result;
}

// The answer of a function that takes a count and an array. Items past Most are left out.
template <typename Item, size_t Most>
class Listing {
public:
    template <typename Function, typename... Subject>
    Result fill(const Function &function, Subject... subject) noexcept {
        uint32_t count = Most;
        const Result result = function(subject..., &count, items_.data());
        count_ = result ? std::min<size_t>(count, Most) : 0;
        return result;
    }

    [[nodiscard]] size_t size() const noexcept { return count_; }
    [[nodiscard]] const Item *begin() const noexcept { return items_.data(); }
    [[nodiscard]] const Item *end() const noexcept { return items_.data() + count_; }
    const Item &operator[](size_t index) const noexcept { return items_[index]; }

private:
    std::array<Item, Most> items_{};
    size_t count_ = 0;
};

}  // namespace cistern::gpu::level_zero
