// All that a pool takes from its provider passes through here, which keeps its limit and its
// regions. The page handles that it gets are the core's, so the provider's pages behind them can be
// given back and made anew without its knowing.
#pragma once

#include "src/core/pool/accounting.hpp"
#include "src/core/pool/exclusive_access.hpp"
#include "src/core/pool/pool_head.hpp"
#include "src/core/pool/regions.hpp"
#include "src/support/list.hpp"

namespace cistern::core {

struct Page {
    cistern_page handle;  // the provider's
    size_t size;
    bool is_present = true;
    uintptr_t home = 0;  // its first mapping, while it has that
    Page *previous = nullptr;
    Page *next = nullptr;
};

class Mappings {
public:
    Mappings(cistern_pool *pool, PoolHead &head, const PoolProvider &provider,
             Accounting &accounting, ExclusiveAccess &access, const Extensions &extensions)
        : regions{pool, provider, extensions},
          head_{head},
          provider_{provider},
          accounting_{accounting},
          access_{access} {}

    // See cistern_services.
    cistern_status alloc_segment(size_t size, cistern_source source, void **ptr);
    cistern_status free_segment(void *ptr, size_t size);
    cistern_status create_page(size_t size, cistern_page *page);
    cistern_status release_page(cistern_page page, size_t size);
    cistern_status move_page(cistern_page page, void *from, void *to, size_t size);
    [[nodiscard]] bool can_move_pages() const;
    bool discard(void *ptr, size_t size);

    // The provider's group as a pool gets it. Its first argument is this object.
    static const cistern_virtual_memory_ops virtual_memory;

    // The pool gets a plain allocation, or imports one. A device reset would take that away.
    void note_plain_memory();

    // For a closed pool, which may have failed to release some.
    void forget_all();

    // For the rest, the caller has exclusive access.

    // Unmaps and releases every page. After a failure, another call goes on from there.
    cistern_status drop_pages();
    // Together they undo that for one region.
    cistern_status make_present(Page &page);
    cistern_status map_again(const Region &region);

    [[nodiscard]] size_t dropped_bytes() const { return dropped_bytes_; }

    Regions regions;

private:
    template <auto Op, typename... Arguments>
    cistern_status forward(Arguments... arguments) const;
    template <typename Call>
    cistern_status pass_if_running(Call call);
    cistern_status take_segment(size_t size, cistern_source source, void **ptr);
    cistern_status reserve_apart(size_t size, void **base) const;
    cistern_status reserve(size_t size, void **base);
    cistern_status map(void *address, cistern_page handle, size_t size);
    cistern_status unmap(void *address, cistern_page page, size_t size);
    cistern_status make_absent(Page &page);
    void forget(Page &page);

    PoolHead &head_;
    const PoolProvider &provider_;
    Accounting &accounting_;
    ExclusiveAccess &access_;
    support::List<Page> pages_;             // guarded by locks::regions
    std::atomic<size_t> dropped_bytes_{0};  // of those that are not present
};

}  // namespace cistern::core
