#pragma once

#include "src/support/array.hpp"

namespace cistern::heap {

struct Range;

struct Page {
    uintptr_t address;
    size_t size;
    cistern_page handle;

    size_t aliases = 0;  // how often it is also mapped in aliases
    // In an alias: where the page belongs.
    Range *home_range = nullptr;
    uintptr_t home = 0;

    [[nodiscard]] uintptr_t end() const { return address + size; }
};

// The pages mapped in one reservation, by address. Each change goes with a call to the driver,
// beside which shifting an array costs nothing.
class PageTable : public support::Array<Page> {
public:
    void insert(const Page &page) { Array::insert(first_ending_after(page.address), page); }

    // The last page that lies wholly in [from, to), or null.
    [[nodiscard]] Page *last_within(uintptr_t from, uintptr_t to) const {
        Page *beyond = first_ending_after(to);
        return beyond != begin() && beyond[-1].address >= from ? beyond - 1 : nullptr;
    }

    // For a mapped address, its page.
    [[nodiscard]] Page *first_ending_after(uintptr_t address) const {
        return std::partition_point(begin(), end(),
                                    [address](const Page &page) { return page.end() <= address; });
    }
};

}  // namespace cistern::heap
