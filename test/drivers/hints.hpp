// What a driver remembers of one page of managed memory.
#pragma once

#include <optional>
#include <set>

namespace cistern::simulated {

// Where a device's number is expected.
inline constexpr int host = -1;

struct Hints {
    bool read_mostly = false;
    std::optional<int> preferred_location{};
    std::set<int> accessed_by{};
    std::optional<int> last_prefetch{};  // a simulated prefetch shows once its stream has run it
    bool coarse_grain = false;

    bool operator==(const Hints &) const = default;
};

}  // namespace cistern::simulated
