#include "src/core/map/address_map.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "src/core/base/bookkeeping.hpp"
#include "src/core/base/error.hpp"
#include "src/core/base/locks.hpp"
#include "src/core/base/threads.hpp"
#include "src/platform/memory.hpp"
#include "src/support/assert.hpp"

namespace cistern::core {
namespace {

using namespace address_map;

// Removed ranges wait here, so that one wait for queries serves many. The newer half stays for
// another round, which also keeps a stray free, that has no QueryScope, from reading a reused one.
constinit std::array<MappedRange *, 128> retired{};
constinit size_t retired_count = 0;

// Ranges that are not plain host memory. With none, a forked child need not walk the map.
constinit size_t driver_range_count = 0;

// Until a range has been put inside another, no block needs to be searched for one.
constinit std::atomic<bool> has_nested{false};

// By level. Each node has one slot more than it needs, which links these.
constinit std::array<Slot *, shifts.size() - 1> spare_nodes{};

// The addresses that a slot stands for. last is inclusive, so it cannot overflow.
struct Extent {
    uintptr_t first;
    uintptr_t last;

    [[nodiscard]] bool is_inside(const MappedRange &range) const {
        return range.begin() <= first && range.end() > last;
    }
};

MappedRange *range_in(uintptr_t word) {
    return reinterpret_cast<MappedRange *>(word);
}

// The first and the last of a node's slots that range touches.
std::pair<size_t, size_t> slots_under(const MappedRange &range, size_t level, uintptr_t origin) {
    const unsigned shift = shifts[level + 1];
    return {range.begin() > origin ? (range.begin() - origin) >> shift : 0,
            std::min((range.end() - 1 - origin) >> shift, slot_count(level) - 1)};
}

// Calls visit(slot, level, extent) on each slot that touches range and holds no node, and then on
// the slots of any node that visit puts there. Stops when visit returns false.
template <typename Visit>
bool walk(Slot *node, size_t level, uintptr_t origin, const MappedRange &range, Visit &visit) {
    const unsigned shift = shifts[level + 1];
    const auto [first, last] = slots_under(range, level, origin);
    for (size_t index = first; index <= last; ++index) {
        const uintptr_t start = origin + (index << shift);
        Slot *child = low_root.data();
        if (level != 0 || index != 0) {
            Slot &slot = node[index];
            const Extent extent{start, start + ((uintptr_t{1} << shift) - 1)};
            if ((slot & node_bit) == 0 && !visit(slot, level, extent)) return false;
            if ((slot & node_bit) == 0) continue;
            child = reinterpret_cast<Slot *>(slot - node_bit);
        }
        if (!walk(child, level + 1, start, range, visit)) return false;
    }
    return true;
}

template <typename Visit>
bool walk(const MappedRange &range, Visit visit) {
    return walk(high_root.data(), 0, 0, range, visit);
}

// All its slots are empty.
Slot *take_node(size_t level) {
    const size_t count = slot_count(level);
    Slot *node = spare_nodes[level];
    if (node == nullptr) return static_cast<Slot *>(bookkeeping_alloc((count + 1) * sizeof(Slot)));
    spare_nodes[level] = reinterpret_cast<Slot *>(node[count].load());
    for (Slot &slot : std::span{node, count}) slot.store(0, std::memory_order_release);
    return node;
}

// Takes out the nodes under range whose slots all agree. No answer changes.
void prune(Slot *node, size_t level, uintptr_t origin, const MappedRange &range) {
    const auto [first, last] = slots_under(range, level, origin);
    for (size_t index = first; index <= last; ++index) {
        const bool is_root = level == 0 && index == 0;
        if (!is_root && (node[index] & node_bit) == 0) continue;
        Slot *child = is_root ? low_root.data() : reinterpret_cast<Slot *>(node[index] - node_bit);
        prune(child, level + 1, origin + (index << shifts[level + 1]), range);
        const size_t count = slot_count(level + 1);
        const uintptr_t word = child[0];
        if (is_root ||
            std::any_of(child, child + count, [word](Slot &slot) { return slot != word; }))
            continue;
        node[index] = word;
        ++removed_nodes;
        child[count] = reinterpret_cast<uintptr_t>(std::exchange(spare_nodes[level + 1], child));
    }
}

// Replaces a slot with a node that gives the same answers.
bool subdivide(Slot &slot, size_t level, Extent extent) {
    Slot *node = take_node(level + 1);
    if (node == nullptr) return false;
    auto inherit = [word = slot.load()](Slot &finer, size_t, Extent) {
        finer.store(word, std::memory_order_release);
        return true;
    };
    walk(node, level + 1, extent.first, *range_in(slot), inherit);
    slot = reinterpret_cast<uintptr_t>(node) + node_bit;
    return true;
}

// Makes every slot that range touches free to be overwritten with it. No answer changes.
cistern_status make_room(const MappedRange &range) {
    const bool nested = range.outer != nullptr;
    bool overlaps = nested && range.end() > range.outer->end();
    const auto clear = [&](Slot &slot, size_t level, Extent extent) {
        const MappedRange *other = range_in(slot);
        if (other == nullptr) return true;
        overlaps = other != range.outer && other->overlaps(range);
        return !overlaps && (extent.is_inside(range) || subdivide(slot, level, extent));
    };
    if (!overlaps && walk(range, clear)) return CISTERN_OK;
    if (!overlaps) return CISTERN_OUT_OF_MEMORY;
    return fail(CISTERN_INVALID_ARGUMENT,
                "the %zu bytes at %p partly overlap another pool's memory", range.range.size,
                range.range.base);
}

// Whether one of the innermost ranges that overlap the bytes is such.
template <typename IsSuch>
bool overlaps_such(void *base, size_t size, IsSuch is_such) {
    const MappedRange bytes{{sizeof(cistern_range), base, size, nullptr}, nullptr, nullptr, {}};
    const std::lock_guard lock{locks::address_map};
    return !walk(bytes, [&](Slot &slot, size_t, Extent) {
        const MappedRange *other = range_in(slot);
        return other == nullptr || !other->overlaps(bytes) || !is_such(*other);
    });
}

void retire(MappedRange *range) {
    if (retired_count == retired.size()) {
        wait_for_queries();
        retired_count /= 2;
        for (size_t index = 0; index < retired_count; ++index) {
            bookkeeping_free(retired[index], sizeof(MappedRange));
            retired[index] = retired[index + retired_count];
        }
    }
    retired[retired_count++] = range;
}

}  // namespace

cistern_status range_insert(cistern_pool *owner, const std::atomic<bool> &is_void,
                            cistern_memory_kind kind, void *base, size_t size, void *cookie,
                            const cistern_range **range) {
    if (size == 0 || size > UINTPTR_MAX - reinterpret_cast<uintptr_t>(base)) {
        return fail(CISTERN_INVALID_ARGUMENT, "%zu bytes at %p are no range of addresses", size,
                    base);
    }
    const std::lock_guard lock{locks::address_map};
    const MappedRange wanted{{sizeof(cistern_range), base, size, cookie},
                             owner,
                             const_cast<MappedRange *>(find_range(base)),
                             kind,
                             &is_void};
    CISTERN_TRY(make_room(wanted));
    void *memory = bookkeeping_alloc(sizeof(MappedRange));
    if (memory == nullptr) return CISTERN_OUT_OF_MEMORY;
    auto *mapped = new (memory) MappedRange{wanted};
    walk(*mapped, [mapped](Slot &slot, size_t, Extent) {
        slot.store(reinterpret_cast<uintptr_t>(mapped), std::memory_order_release);
        return true;
    });
    if (wanted.outer != nullptr) has_nested = true;
    if (kind != CISTERN_MEMORY_HOST) ++driver_range_count;
    *range = &mapped->range;
    return CISTERN_OK;
}

void range_remove(const cistern_range *range) {
    auto *mapped = reinterpret_cast<MappedRange *>(const_cast<cistern_range *>(range));
    const std::lock_guard lock{locks::address_map};
    walk(*mapped, [mapped](Slot &slot, size_t, Extent) {
        if (range_in(slot) == mapped) {
            slot.store(reinterpret_cast<uintptr_t>(mapped->outer), std::memory_order_release);
            return true;
        }
        // An outer pool may be reset under an inner one, which then must not point back to it.
        for (MappedRange *inner = range_in(slot); inner != nullptr; inner = inner->outer) {
            if (inner->outer == mapped)
                __atomic_store_n(&inner->outer, mapped->outer, __ATOMIC_RELEASE);
        }
        return true;
    });
    prune(high_root.data(), 0, 0, *mapped);
    CISTERN_ASSERT(mapped->kind == CISTERN_MEMORY_HOST || driver_range_count != 0);
    if (mapped->kind != CISTERN_MEMORY_HOST) --driver_range_count;
    retire(mapped);
}

void reserve_driver_ranges() {
    if (driver_range_count == 0) return;
    const MappedRange low{
        {sizeof(cistern_range), nullptr, size_t{1} << shifts[1], nullptr}, nullptr, nullptr, {}};
    uintptr_t reserved_end = 0;
    walk(low, [&](Slot &slot, size_t, Extent) {
        for (const MappedRange *each = range_in(slot); each != nullptr; each = each->outer) {
            if (each->kind == CISTERN_MEMORY_HOST || each->end() <= reserved_end) continue;
            platform::reserve_unmapped(each->range.base, each->range.size);
            reserved_end = each->end();
        }
        return true;
    });
}

bool holds_other_range(const cistern_pool &pool, void *base, size_t size) {
    return has_nested && overlaps_such(base, size, [&](const MappedRange &other) {
               return other.owner != &pool;
           });
}

bool overlaps_range(void *base, size_t size) {
    return overlaps_such(base, size, [](const MappedRange &) { return true; });
}

bool overlaps_void_range(void *base, size_t size) {
    return overlaps_such(base, size,
                         [](const MappedRange &other) { return other.is_void->load(); });
}

}  // namespace cistern::core
