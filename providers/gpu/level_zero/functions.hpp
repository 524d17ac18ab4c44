// The table of Level Zero's functions, and what their statuses mean.
#pragma once

#include <algorithm>

#include "providers/gpu/function.hpp"
#include "providers/gpu/level_zero/api.hpp"

namespace cistern::gpu::level_zero {

struct Meaning {
    Status status;
    Outcome outcome;
    const char *words = nullptr;  // Level Zero has no function that gives them
};

inline constexpr Meaning meanings[]{
    {Status::not_ready, Outcome::not_ready},
    {Status::device_lost, Outcome::failed, "device lost"},
    {Status::out_of_host_memory, Outcome::out_of_memory, "out of host memory"},
    {Status::out_of_device_memory, Outcome::out_of_memory, "out of device memory"},
    {Status::uninitialized, Outcome::not_initialized, "uninitialized"},
    {Status::unsupported_version, Outcome::unsupported, "unsupported version"},
    {Status::unsupported_feature, Outcome::unsupported, "unsupported feature"},
    {Status::invalid_argument, Outcome::invalid, "invalid argument"},
    {Status::invalid_null_handle, Outcome::invalid, "invalid handle"},
    {Status::object_in_use, Outcome::failed, "object in use"},
    {Status::invalid_null_pointer, Outcome::invalid, "null pointer"},
    {Status::invalid_size, Outcome::invalid, "invalid size"},
    {Status::unsupported_size, Outcome::invalid, "unsupported size"},
    {Status::unsupported_alignment, Outcome::invalid, "unsupported alignment"},
    {Status::invalid_enumeration, Outcome::invalid, "invalid enumeration"},
    {Status::unsupported_enumeration, Outcome::invalid, "unsupported enumeration"},
    {Status::unknown, Outcome::failed, "unknown error"},
};

constexpr Meaning meaning_of(Status status) noexcept {
    for (const Meaning &meaning : meanings) {
        if (meaning.status == status) return meaning;
    }
    return {status, Outcome::failed};
}

constexpr Outcome outcome_of(Status status) noexcept {
    return status == Status::success ? Outcome::ok : meaning_of(status).outcome;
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
    return result.ignoring(Outcome::unsupported);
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
