// Cistern's memory as PyTorch's segments, in a snapshot and in the history.
//
// A segment has one owner, and no byte is in two. So a block of a private pool, or one whose pages
// have moved, stands apart while it lives: its bytes leave their segment, and make one of their
// own.
#pragma once

#include "ledger.hpp"

namespace cistern::torch {

struct Extent {
    char *start;
    size_t size;
};

// Where the bytes of a block that stands apart come from; nothing for any other.
inline std::vector<Extent> origins_of(void *address, const Block &block, const History &history) {
    auto *const start = static_cast<char *>(address);
    std::vector<Extent> origins;
    for (const cistern_region_info &region :
         regions_of(block.source->pool.get(), start, block.size)) {
        if (history.is_whole(region, block.source->owner)) return {};
        if (!is_second_mapping(region))
            return block.home == nullptr ? origins : std::vector<Extent>{{start, block.size}};
        auto *const base = static_cast<char *>(region.base);
        const char *from = std::max(start, base);
        origins.push_back(
            {static_cast<char *>(region.home) + (from - base),
             static_cast<size_t>(std::min(start + block.size, base + region.size) - from)});
    }
    return origins;
}

[[gnu::noinline]] inline void note_alloc(History &history, void *address, const Block &block) {
    constexpr auto only = History::Audience::history;
    const Owner owner{block.device(), block.id};
    const Context context = history.traces_allocations() ? block.context : nullptr;
    if (const auto origins = origins_of(address, block, history); !origins.empty()) {
        for (const auto &[start, size] : origins)
            history.add({TraceEntry::SEGMENT_UNMAP, {owner.device}, start, size}, only);
        history.add({TraceEntry::SEGMENT_MAP, owner, address, block.size, block.stream, context},
                    only);
    }
    history.add({TraceEntry::ALLOC, owner, address, block.requested_size, block.stream, context});
}

[[gnu::noinline]] inline void note_free(History &history, void *address, const Block &block,
                                        Context context) {
    constexpr auto only = History::Audience::history;
    const Owner owner{block.device(), block.id};
    if (context == nullptr && history.traces_allocations()) context = block.context;
    for (const auto action : {TraceEntry::FREE_REQUESTED, TraceEntry::FREE_COMPLETED})
        history.add({action, owner, address, block.requested_size, block.stream, context});
    if (const auto origins = origins_of(address, block, history); !origins.empty()) {
        history.add({TraceEntry::SEGMENT_UNMAP, owner, address, block.size, block.stream, context},
                    only);
        for (const auto &[start, size] : origins)
            history.add({TraceEntry::SEGMENT_MAP, {owner.device}, start, size}, only);
    }
}

class Segments {
public:
    explicit Segments(const History &history) : history_{history} {}

    void add(const Source &source) {
        SegmentInfo *last = nullptr;
        for (const cistern_region_info &region : regions_of(source.pool.get())) {
            if (is_second_mapping(region)) continue;
            const auto base = reinterpret_cast<size_t>(region.base);
            const bool joins = !history_.is_whole(region, source.owner);
            if (joins && last != nullptr && last->is_expandable && end_of(*last) == base) {
                last->total_size += region.size;
            } else {
                last = &insert(base, region.size, source.owner);
                last->is_expandable = joins;
                // NCCL registers them in this order, which must be the same on every rank.
                last->registration_counter = static_cast<int32_t>(region.id % INT32_MAX);
            }
        }
    }

    // After every source. With an id, it gives only that private pool's.
    std::vector<SegmentInfo> with(const Blocks &blocks, MempoolId_t id) && {
        for (const auto &[address, block] : blocks) {
            const std::vector<Extent> origins = origins_of(address, block, history_);
            for (const Extent &origin : origins) cut(origin);
            const bool is_asked_for = block.id == id && block.source->owner.id != id;
            if (origins.empty() && !is_asked_for) continue;
            SegmentInfo &own = apart_[reinterpret_cast<size_t>(address)] =
                segment(reinterpret_cast<size_t>(address), block.size, {block.device(), block.id});
            own.stream = block.stream;
            own.context_when_allocated = block.context;
        }
        for (auto &[base, own] : apart_) all_.insert_or_assign(base, std::move(own));
        for (const auto &[address, block] : blocks) place(reinterpret_cast<size_t>(address), block);
        std::vector<SegmentInfo> found;
        for (auto &[base, one] : all_) {
            pad(one, end_of(one));
            if (id == MempoolId_t{} || id == one.owner_private_pool_id)
                found.push_back(std::move(one));
        }
        return found;
    }

private:
    static size_t end_of(const SegmentInfo &one) { return one.address + one.total_size; }

    static SegmentInfo segment(size_t base, size_t size, const Owner &owner) {
        SegmentInfo one;
        one.device = owner.device;
        one.registration_counter = 0;
        one.address = base;
        one.total_size = size;
        one.is_large = !is_small(size);
        one.owner_private_pool_id = owner.id;
        return one;
    }

    SegmentInfo &insert(size_t base, size_t size, const Owner &owner) {
        return all_[base] = segment(base, size, owner);
    }

    // Null if another thread has changed things meanwhile, or the pool is suspended.
    SegmentInfo *around(size_t base, size_t size) {
        auto next = all_.upper_bound(base);
        return next == all_.begin() || end_of((--next)->second) < base + size ? nullptr
                                                                              : &next->second;
    }

    void cut(const Extent &extent) {
        const auto base = reinterpret_cast<size_t>(extent.start);
        SegmentInfo *whole = around(base, extent.size);
        if (whole == nullptr) return;
        if (const size_t end = base + extent.size; end < end_of(*whole))
            insert(end, end_of(*whole) - end, {whole->device}).is_expandable = true;
        whole->total_size = base - whole->address;
        if (whole->total_size == 0) all_.erase(base);
    }

    // Its blocks come to reach the address.
    void pad(SegmentInfo &one, size_t address) {
        size_t &filled = filled_.try_emplace(one.address, one.address).first->second;
        if (address > filled) one.blocks.push_back({address - filled});
        filled = address;
    }

    // In order of address.
    void place(size_t address, const Block &block) {
        SegmentInfo *one = around(address, block.size);
        if (one == nullptr) return;
        pad(*one, address);
        filled_[one->address] += block.size;
        one->blocks.push_back({block.size, block.requested_size, 0, true, true, block.context});
        one->allocated_size = one->active_size += block.size;
        one->requested_size += block.requested_size;
        if (!one->is_expandable) one->stream = block.stream;
    }

    const History &history_;
    std::map<size_t, SegmentInfo> all_;
    std::map<size_t, SegmentInfo> apart_;
    std::map<size_t, size_t> filled_;
};

}  // namespace cistern::torch
