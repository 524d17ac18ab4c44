// The hints of one managed allocation. They apply to whole host pages, as a real driver's do.
#pragma once

#include <functional>
#include <map>

#include "test/drivers/gpu/caller.hpp"
#include "test/drivers/hints.hpp"

namespace cistern::simulated {

// CUDA's and HIP's values.
enum class Advice {
    set_read_mostly = 1,
    unset_read_mostly,
    set_preferred_location,
    unset_preferred_location,
    set_accessed_by,
    unset_accessed_by,
    set_coarse_grain = 100,
    unset_coarse_grain,
};

class HintMap {
public:
    [[nodiscard]] const Hints &at(uintptr_t address) const;
    void advise(Span span, Advice advice, int device);
    void prefetch(Span span, int device);

private:
    void change(Span span, const std::function<void(Hints &)> &edit);

    std::map<uintptr_t, Hints> runs_{{0, {}}};  // each lasts until the next
};

}  // namespace cistern::simulated
