#pragma once

#include <algorithm>
#include <cstring>

#include "pools/heap/environment.hpp"

namespace cistern::heap {

struct Page {
    uintptr_t address;
    size_t size;
    cistern_page handle;

    [[nodiscard]] uintptr_t end() const { return address + size; }
};

// The pages mapped in one reservation, by address. Each change goes with a call to the driver,
// beside which shifting an array costs nothing.
class PageTable {
public:
    void close(const Environment &environment) {
        environment.services.bookkeeping_free(pages_, capacity_ * sizeof(Page));
        *this = {};
    }

    // Makes the next insert succeed.
    cistern_status prepare(const Environment &environment) {
        if (count_ < capacity_) return CISTERN_OK;
        const size_t capacity = std::max<size_t>(64, 2 * capacity_);
        auto *pages =
            static_cast<Page *>(environment.services.bookkeeping_alloc(capacity * sizeof(Page)));
        if (pages == nullptr) return CISTERN_OUT_OF_MEMORY;
        std::copy_n(pages_, count_, pages);
        environment.services.bookkeeping_free(pages_, capacity_ * sizeof(Page));
        pages_ = pages;
        capacity_ = capacity;
        return CISTERN_OK;
    }

    void insert(const Page &page) {
        Page *place = first_ending_after(page.address);
        std::copy_backward(place, pages_ + count_, pages_ + count_ + 1);
        *place = page;
        ++count_;
    }

    void remove(Page *page) {
        std::copy(page + 1, pages_ + count_, page);
        --count_;
    }

    // The last page that lies wholly in [begin, end), or null.
    [[nodiscard]] Page *last_within(uintptr_t begin, uintptr_t end) const {
        Page *beyond = first_ending_after(end);
        return beyond != pages_ && beyond[-1].address >= begin ? beyond - 1 : nullptr;
    }

private:
    [[nodiscard]] Page *first_ending_after(uintptr_t address) const {
        return std::partition_point(pages_, pages_ + count_,
                                    [address](const Page &page) { return page.end() <= address; });
    }

    Page *pages_ = nullptr;
    size_t count_ = 0;
    size_t capacity_ = 0;
};

}  // namespace cistern::heap
