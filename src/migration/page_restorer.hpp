#pragma once

#include "src/core/alloc/pressure.hpp"

namespace cistern::migration {

// Undoes Mappings::drop_pages, lowest addresses first. It throws Error.
class PageRestorer {
public:
    explicit PageRestorer(cistern_pool &pool)
        : pool_{pool}, regions_{pool.mappings.regions.all()} {}

    void restore_below(uintptr_t end) {
        for (; done_ < regions_.size() && regions_[done_].base < end; ++done_) {
            const core::Region &region = regions_[done_];
            if (!region.is_aside) continue;
            const auto create = [&] { return pool_.mappings.make_present(*region.page); };
            cistern_status status = create();
            if (status == CISTERN_OUT_OF_MEMORY)
                status =
                    core::make_room(pool_, pool_.mappings.dropped_bytes(), true, std::cref(create));
            core::check(status);
            core::check(pool_.mappings.map_again(region));
        }
    }

private:
    cistern_pool &pool_;
    std::vector<core::Region> regions_;
    size_t done_ = 0;
};

}  // namespace cistern::migration
