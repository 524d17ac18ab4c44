#include "src/core/provider/usable_addresses.hpp"

#include <vector>

#include "src/core/base/bookkeeping.hpp"
#include "src/core/base/log.hpp"
#include "src/core/map/address_map.hpp"
#include "src/core/provider/resets.hpp"

namespace cistern::core {
namespace {

bool is_usable(void *base, size_t size) {
    if (size > UINTPTR_MAX - reinterpret_cast<uintptr_t>(base)) return false;
    if (!overlaps_range(base, size)) return true;
    notice_all_resets();
    return !overlaps_void_range(base, size);
}

class SetAside : support::Immovable {
public:
    explicit SetAside(const GiveBackAddresses &give_back) : give_back_{give_back} {}

    ~SetAside() {
        for (const auto &[base, size] : ranges_) drop(base, size);
    }

    cistern_status add(void *base, size_t size) {
        const cistern_status status = guarded([&] { ranges_.emplace_back(base, size); });
        if (status != CISTERN_OK) drop(base, size);
        return status;
    }

    void drop(void *base, size_t size) const {
        insist("memory that was set aside stays taken", [&] { return give_back_(base, size); });
    }

private:
    using Range = std::pair<void *, size_t>;

    const GiveBackAddresses &give_back_;
    std::vector<Range, BookkeepingAllocator<Range>> ranges_;
};

}  // namespace

cistern_status take_usable(size_t size, void **base, const TakeAddresses &take,
                           const GiveBackAddresses &give_back) {
    SetAside aside{give_back};
    bool meets_reset_pool = false;
    for (size_t asked = size;;) {
        cistern_status status = take(asked, base);
        if (status == CISTERN_OK && !is_usable(*base, asked)) {
            status = aside.add(*base, asked);
            if (status != CISTERN_OK) return status;
            // The old pool may have been large, so each step past it is twice the one before.
            const bool is_at_top = reinterpret_cast<uintptr_t>(*base) + asked == 0;
            meets_reset_pool = meets_reset_pool || !is_at_top;
            if (!is_at_top && asked <= SIZE_MAX / 4) asked *= 2;
        } else if (asked != size) {
            if (status == CISTERN_OK) aside.drop(*base, asked);
            asked = size;
        } else if (status == CISTERN_OUT_OF_MEMORY && meets_reset_pool) {
            return fail(status,
                        "the memory that is left has the addresses of a pool whose device has been "
                        "reset; close that pool first");
        } else {
            return status;
        }
    }
}

}  // namespace cistern::core
