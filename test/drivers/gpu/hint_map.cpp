#include "test/drivers/gpu/hint_map.hpp"

namespace cistern::simulated {
namespace {

constexpr uintptr_t page_bytes = 4096;

void apply(Hints &hints, Advice advice, int device) {
    switch (advice) {
        case Advice::set_read_mostly:
        case Advice::unset_read_mostly:
            hints.read_mostly = advice == Advice::set_read_mostly;
            return;
        case Advice::set_preferred_location:
            hints.preferred_location = device;
            return;
        case Advice::unset_preferred_location:
            hints.preferred_location.reset();
            return;
        case Advice::set_accessed_by:
            hints.accessed_by.insert(device);
            return;
        case Advice::unset_accessed_by:
            hints.accessed_by.erase(device);
            return;
        case Advice::set_coarse_grain:
        case Advice::unset_coarse_grain:
            hints.coarse_grain = advice == Advice::set_coarse_grain;
            return;
    }
    throw Refusal{Error::invalid_value};
}

}  // namespace

const Hints &HintMap::at(uintptr_t address) const {
    return std::prev(runs_.upper_bound(address))->second;
}

void HintMap::advise(Span span, Advice advice, int device) {
    change(span, [&](Hints &hints) { apply(hints, advice, device); });
}

void HintMap::prefetch(Span span, int device) {
    change(span, [&](Hints &hints) { hints.last_prefetch = device; });
}

void HintMap::change(Span span, const std::function<void(Hints &)> &edit) {
    const auto split = [&](uintptr_t address) {
        address -= address % page_bytes;
        return runs_.emplace(address, at(address)).first;
    };
    const auto end = split(span.end() + page_bytes - 1);
    for (auto run = split(span.begin); run != end; ++run) edit(run->second);
}

}  // namespace cistern::simulated
