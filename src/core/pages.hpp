// A pool's pages. The handles that it gets are the core's, so the provider's pages behind them can
// be given back and made anew without its knowing.
#pragma once

#include <cistern/plugin/provider.h>

#include <atomic>
#include <vector>

#include "src/core/regions.hpp"

namespace cistern::core {

struct Page {
    cistern_page handle;  // the provider's
    size_t size;
    bool is_present = true;
    Page *previous = nullptr;
    Page *next = nullptr;
};

// The list is guarded by locks::regions.
struct Pages {
    Page *first = nullptr;
    std::atomic<size_t> dropped_bytes{0};  // of those that are not present
};

cistern_status page_create(cistern_pool *owner, size_t size, cistern_page *page);
cistern_status page_release(cistern_pool *owner, cistern_page page, size_t size);

// The provider's group as a pool gets it, which keeps the pool's regions. It takes the pool first.
extern const cistern_virtual_memory_ops recorded_virtual_memory;

// For a closed pool, which may have failed to release some.
void forget_pages(cistern_pool &pool);

// For the rest, the caller has the pool's gate.

// Unmaps and releases every page. After a failure, another call goes on from there.
cistern_status drop_pages(cistern_pool &pool);

// Undoes that, lowest addresses first. It throws Error.
class PageRestorer {
public:
    explicit PageRestorer(cistern_pool &pool);

    void restore_below(uintptr_t end);

private:
    cistern_pool &pool_;
    std::vector<Region> regions_;
    size_t done_ = 0;
};

}  // namespace cistern::core
