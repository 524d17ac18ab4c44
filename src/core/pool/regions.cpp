#include "src/core/pool/regions.hpp"

#include <cstring>

namespace cistern::core {
namespace {

constinit uint64_t last_id = 0;  // guarded by locks::regions

uint64_t scramble(uint64_t value) {
    value = (value ^ value >> 31) * 0x9e3779b97f4a7c15;
    value = (value ^ value >> 29) * 0xd6e8feb86659fd93;
    return value ^ value >> 32;
}

}  // namespace

// A page that replaces another is the newest, so the extent and that id say which pages these are.
uint64_t Run::id() const {
    if (count == 1) return newest_id;
    return scramble(scramble(scramble(newest_id) + base) + size) | uint64_t{1} << 63;
}

cistern_status Regions::add(Region region) {
    const bool is_heard = !RegionCallbacks::empty();
    const cistern_status status = guarded([&] {
        const std::lock_guard lock{locks::regions};
        region.id = ++last_id;
        region.was_shown = is_heard;
        by_end_.insert_or_assign(region.end(), region);
    });
    if (status == CISTERN_OK) announce(CISTERN_REGION_MAPPED, region);
    return status;
}

// The provider may hand the addresses out again at once, so the record goes first.
cistern_status Regions::withdraw(const void *base, Map::node_type &node) {
    const auto address = reinterpret_cast<uintptr_t>(base);
    std::unique_lock lock{locks::regions};
    const auto found = by_end_.upper_bound(address);
    if (found == by_end_.end() || found->second.base != address) return CISTERN_OK;
    if (found->second.pins != 0) {
        return fail(CISTERN_BUSY, "%s: the memory at %p is pinned; call cistern_region_unpin first",
                    provider_->name.c_str(), base);
    }
    node = by_end_.extract(found);
    lock.unlock();
    if (node.mapped().is_aside) return CISTERN_OK;
    announce(CISTERN_REGION_UNMAPPING, node.mapped());
    extensions_.tell(&Extension::unmapping, address, node.mapped().size);
    return CISTERN_OK;
}

// All who listen have let go of it, so it comes back as a new one.
void Regions::restore(Map::node_type node, bool is_aside) {
    node.mapped().was_shown = !RegionCallbacks::empty();
    std::unique_lock lock{locks::regions};
    node.mapped().id = ++last_id;
    node.mapped().is_aside = is_aside;
    const Region region = node.mapped();
    by_end_.insert(std::move(node));
    lock.unlock();
    if (is_aside) return;
    const KeptMessage kept;
    announce(CISTERN_REGION_MAPPED, region);
}

void Regions::bring_back(uintptr_t base) {
    std::unique_lock lock{locks::regions};
    Map::node_type node = by_end_.extract(by_end_.upper_bound(base));
    lock.unlock();
    restore(std::move(node), false);
}

std::vector<Region> Regions::all(uintptr_t base, size_t size) const {
    std::vector<Region> regions;
    // A malloc may come back here, so the list grows with the lock released.
    for (size_t count = 0;; regions.reserve(std::exchange(count, 0))) {
        regions.clear();
        const std::lock_guard lock{locks::regions};
        for (auto next = by_end_.upper_bound(base);
             next != by_end_.end() && std::max(next->second.base, base) - base < size; ++next) {
            if (++count <= regions.capacity()) regions.push_back(next->second);
        }
        if (count == regions.size()) return regions;
    }
}

void Regions::clear() {
    const std::lock_guard lock{locks::regions};
    by_end_.clear();
}

void Regions::announce(cistern_region_event event, const Region &region) const {
    const cistern_region_info info = describe(region);
    for (uint64_t serial = 0; RegionCallbacks::call_next(serial, event, &info);) {
    }
}

cistern_region_info Regions::describe(const Run &run) const {
    void *base = reinterpret_cast<void *>(run.base);
    const cistern_memory_kind kind = kind_at(*provider_, base);
    return {sizeof(cistern_region_info),
            base,
            run.size,
            run.id(),
            pool_,
            kind,
            kind > CISTERN_MEMORY_PINNED ? provider_->info.device : -1,
            reinterpret_cast<void *>(run.home)};
}

std::pair<Regions::Map::iterator, Regions::Map::iterator> Regions::covering(uintptr_t base,
                                                                            size_t size) {
    const auto first = by_end_.upper_bound(base);
    uintptr_t reached = base;
    for (auto next = first; next != by_end_.end() && next->second.base <= reached; ++next) {
        if (next != first && (first->second.page == nullptr || next->second.page == nullptr)) break;
        reached = next->second.end();
        if (reached - base >= size) return {first, ++next};
    }
    throw Error{CISTERN_UNSUPPORTED,
                "the range is neither in one of its pool's allocations nor in a run of its pages"};
}

Run Regions::run_under(uintptr_t base, size_t size, std::vector<Region> *parts) {
    Run run;
    // A malloc may come back here, so the list grows with the lock released.
    do {
        if (parts != nullptr) parts->resize(run.count);
        const std::lock_guard lock{locks::regions};
        auto [next, end] = covering(base, size);
        for (run = {next->second.base}; next != end; ++next, ++run.count) {
            next->second.was_shown = true;
            run.home = run.count == 0 ? next->second.home : 0;
            run.size += next->second.size;
            run.newest_id = std::max(run.newest_id, next->second.id);
            if (parts != nullptr && run.count < parts->size()) (*parts)[run.count] = next->second;
        }
    } while (parts != nullptr && parts->size() != run.count);
    return run;
}

void Regions::pin(uintptr_t base, size_t size) {
    const std::lock_guard lock{locks::regions};
    for (auto [next, end] = covering(base, size); next != end; ++next) {
        ++next->second.pins;
        ++pins_;
    }
}

void Regions::unpin(uintptr_t base, size_t size) {
    const std::lock_guard lock{locks::regions};
    auto [next, end] = covering(base, size);
    if (std::any_of(next, end, [](const auto &entry) { return entry.second.pins == 0; }))
        throw Error{CISTERN_INVALID_ARGUMENT, "a page of the range has no pin"};
    for (; next != end; ++next) {
        --next->second.pins;
        --pins_;
    }
}

void Regions::keep(uintptr_t base) {
    const std::lock_guard lock{locks::regions};
    const auto found = by_end_.upper_bound(base);
    if (found == by_end_.end() || found->second.base != base) return;
    found->second.is_kept = true;
    has_kept_ = true;
}

template <typename Matches>
bool Regions::has_any(uintptr_t base, size_t size, Matches matches) const {
    const std::lock_guard lock{locks::regions};
    for (auto next = by_end_.upper_bound(base);
         next != by_end_.end() && next->second.base < base + size; ++next) {
        if (matches(next->second)) return true;
    }
    return false;
}

bool Regions::is_pinned(uintptr_t base, size_t size) const {
    return (has_pins() || has_kept_) && has_any(base, size, [](const Region &region) {
               return region.pins != 0 || region.is_kept;
           });
}

bool Regions::may_be_registered(uintptr_t base, size_t size) const {
    return has_any(base, size,
                   [](const Region &region) { return region.pins != 0 || region.was_shown; });
}

}  // namespace cistern::core
