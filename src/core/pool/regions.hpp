// The pages and segments that a pool has mapped. The core stands between a pool and its provider,
// so it knows them for any pool.
#pragma once

#include <cistern/plugin/services.h>
#include <cistern/region.h>

#include <map>
#include <vector>

#include "src/core/base/bookkeeping.hpp"
#include "src/core/base/callbacks.hpp"
#include "src/core/pool/extension.hpp"
#include "src/core/pool/pool_provider.hpp"

namespace cistern::core {

using RegionCallbacks = Callbacks<cistern_region_callback>;

struct Page;

// One page at one address, or one segment.
struct Region {
    uintptr_t base;
    size_t size;
    Page *page;          // null for a segment
    uintptr_t home = 0;  // see cistern_region_info
    uint64_t id = 0;     // a later mapping has a larger one
    size_t pins = 0;
    bool is_kept = false;    // the driver would not take it back
    bool was_shown = false;  // to the program, which may have registered it with a network
    bool is_aside = false;   // not mapped, while its pool is suspended

    [[nodiscard]] uintptr_t end() const { return base + size; }
};

// Neighbours, lowest first.
struct Run {
    uintptr_t base = 0;
    size_t size = 0;
    uint64_t newest_id = 0;
    size_t count = 0;
    uintptr_t home = 0;  // if it is one page

    [[nodiscard]] uint64_t id() const;
};

class Regions {
    using Map = std::map<uintptr_t, Region, std::less<>,
                         BookkeepingAllocator<std::pair<const uintptr_t, Region>>>;

public:
    Regions(cistern_pool *pool, const PoolProvider &provider, const Extensions &extensions)
        : pool_{pool}, provider_{provider}, extensions_{extensions} {}

    // Call it once the provider has mapped the region. After a failure the caller undoes that.
    cistern_status add(Region region);

    enum class Then : uint8_t { forget, set_aside };

    // Tells all who listen, then has release() give the region back, unless it is aside already. It
    // stays if that fails.
    template <typename Release>
    cistern_status remove(const void *base, Then then, Release release) {
        Map::node_type node;
        CISTERN_TRY(withdraw(base, node));
        const cistern_status status = node && node.mapped().is_aside ? CISTERN_OK : release();
        if (node && (status != CISTERN_OK || then == Then::set_aside))
            restore(std::move(node), status == CISTERN_OK);
        return status;
    }

    // The same for a page that carry() maps at other addresses.
    template <typename Carry>
    cistern_status move(const void *from, const void *to, Carry carry) {
        Map::node_type node;
        CISTERN_TRY(withdraw(from, node));
        const cistern_status status = carry();
        if (status == CISTERN_OK) {
            node.mapped().base = node.mapped().home = reinterpret_cast<uintptr_t>(to);
            node.key() = node.mapped().end();
        }
        restore(std::move(node), false);
        return status;
    }

    // For one that was set aside, once the provider has mapped it again.
    void bring_back(uintptr_t base);

    // Those that overlap the range, lowest first. It throws std::bad_alloc.
    [[nodiscard]] std::vector<Region> all(uintptr_t base = 0, size_t size = SIZE_MAX) const;

    void clear();

    // These three throw Error unless the range lies in one segment, or in pages with no gap.
    Run run_under(uintptr_t base, size_t size, std::vector<Region> *parts = nullptr);
    void pin(uintptr_t base, size_t size);
    void unpin(uintptr_t base, size_t size);

    // See CISTERN_PROVIDER_KEEPS_EXPORTS. Unlike a pin, it does not stop the pool from freeing it.
    void keep(uintptr_t base);

    // Or kept.
    [[nodiscard]] bool is_pinned(uintptr_t base, size_t size) const;
    // Whether something outside the process's page tables may have the addresses of its RAM.
    [[nodiscard]] bool may_be_registered(uintptr_t base, size_t size) const;
    [[nodiscard]] bool has_pins() const { return pins_ != 0; }

    [[nodiscard]] cistern_region_info describe(const Run &run) const;
    [[nodiscard]] cistern_region_info describe(const Region &region) const {
        return describe(Run{region.base, region.size, region.id, 1, region.home});
    }

    std::atomic<bool> has_exported{false};

private:
    cistern_status withdraw(const void *base, Map::node_type &node);
    void restore(Map::node_type node, bool is_aside);
    template <typename Matches>
    [[nodiscard]] bool has_any(uintptr_t base, size_t size, Matches matches) const;
    void announce(cistern_region_event event, const Region &region) const;
    // The caller holds locks::regions.
    std::pair<Map::iterator, Map::iterator> covering(uintptr_t base, size_t size);

    cistern_pool *const pool_;  // only to name it
    const PoolProvider &provider_;
    const Extensions &extensions_;
    Map by_end_;  // guarded by locks::regions
    std::atomic<size_t> pins_{0};
    std::atomic<bool> has_kept_{false};
};

}  // namespace cistern::core
