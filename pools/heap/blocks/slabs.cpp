#include "pools/heap/blocks/slabs.hpp"

namespace cistern::heap {

// The fewest cells that are long enough and waste no more than an eighth.
size_t Slabs::bytes_for(SizeClass size_class, Length length) const {
    const size_t block_bytes = size_of(size_class);
    const size_t least_bytes = std::max((length == Length::brief ? 4 : 64) * block_bytes,
                                        length == Length::full ? largest_small_bytes : 0);
    size_t bytes = kit::align_up(least_bytes, config_.cell_bytes);
    while (bytes % block_bytes > bytes / 8) bytes += config_.cell_bytes;
    return bytes;
}

// Short slabs strand little memory. Long ones need little bookkeeping, so a class that the lane
// uses heavily gets those. Segments grow with the pool, and must first have room for several.
size_t Slabs::span_bytes(const Lane &lane, SizeClass size_class) const {
    const size_t used_bytes = lane.slab_bytes[size_class];
    constexpr size_t many_slabs = 64;
    const size_t full_bytes = bytes_for(size_class, Length::full);
    if (used_bytes >= many_slabs * full_bytes) return full_bytes;
    const size_t middling_bytes = bytes_for(size_class, Length::middling);
    const size_t least_slabs = config_.virtual_memory != nullptr ? 8 : many_slabs;
    return used_bytes >= least_slabs * middling_bytes ? middling_bytes
                                                      : bytes_for(size_class, Length::brief);
}

Slabs::Length Slabs::length_of(SizeClass size_class, size_t bytes) const {
    if (bytes <= bytes_for(size_class, Length::brief)) return Length::brief;
    return bytes <= bytes_for(size_class, Length::middling) ? Length::middling : Length::full;
}

support::List<Slab> &Slabs::spare_for(SizeClass size_class, size_t bytes) {
    return spare_[length_count * size_class + static_cast<size_t>(length_of(size_class, bytes))];
}

cistern_status Slabs::create(Span *span, SizeClass size_class, Lane &lane) {
    const size_t block_bytes = size_of(size_class);
    const size_t slot_count = span->size / block_bytes;
    Slab *slab = spare_for(size_class, span->size).pop();
    if (slab == nullptr) {
        void *memory = config_.services.bookkeeping_alloc(Slab::footprint_bytes(slot_count));
        if (memory == nullptr) {
            spans_.release(span, lane, span->tag);
            return CISTERN_OUT_OF_MEMORY;
        }
        slab = new (memory) Slab;
        slab->reciprocal = UINT64_MAX / block_bytes + 1;
        slab->block_bytes = static_cast<uint32_t>(block_bytes);
        slab->slot_count = static_cast<uint32_t>(slot_count);
        slab->size_class = size_class;
    }
    slab->base.store(span->base, std::memory_order_release);
    slab->lane.store(&lane, std::memory_order_relaxed);
    slab->span = span;
    slab->tag = span->tag;
    // Lowest address on top.
    for (slab->free_count = 0; slab->free_count < slab->slot_count; ++slab->free_count) {
        slab->free_slots()[slab->free_count] =
            static_cast<uint16_t>(slab->slot_count - 1 - slab->free_count);
    }
    span->state = SpanState::slab;
    bytes_ += span->size;
    lane.slab_bytes[size_class] += span->size;
    span->range->index.set_slab(span, slab);
    lane.partial_slabs[size_class].push(slab);
    return CISTERN_OK;
}

void Slabs::transfer(Lane &from, Lane &to, SizeClass size_class) {
    Slab *slab = from.partial_slabs[size_class].pop();
    from.slab_bytes[size_class] -= slab->span->size;
    to.slab_bytes[size_class] += slab->span->size;
    slab->lane = &to;
    slab->tag = 0;
    to.partial_slabs[size_class].push(slab);
}

void Slabs::take_live(Slab *slab) {
    uint16_t *slots = slab->free_slots();
    const uint16_t *end = std::remove_if(slots, slots + slab->free_count, [slab](uint16_t slot) {
        return slab->state(slot) != SlotState::idle;
    });
    take(slab, slab->free_count - static_cast<uint32_t>(end - slots));
}

Slab *Slabs::claim(Lane &lane, SizeClass size_class) {
    Slab *slab = lane.partial_slabs[size_class].pop();
    if (slab != nullptr) slab->is_claimed = true;
    return slab;
}

void Slabs::unclaim(Slab *slab) {
    slab->is_claimed = false;
    if (is_due_to_go(*slab)) {
        dissolve(slab);
    } else if (slab->free_count != 0) {
        slab->lane.load()->partial_slabs[slab->size_class].push(slab);
    }
}

void Slabs::finish_giving_back(Slab *slab, uint32_t count) {
    Lane &lane = *slab->lane.load(std::memory_order_relaxed);
    taken_blocks_ -= count;
    taken_bytes_ -= size_t{count} * slab->block_bytes;
    slab->tag = std::max(slab->tag, lane.timeline.tag_of_frees());
    const bool was_full = slab->free_count == 0;
    slab->free_count += count;
    CISTERN_ASSERT(slab->free_count <= slab->slot_count);
    if (slab->is_claimed) return;
    if (was_full) lane.partial_slabs[slab->size_class].push(slab);
    dissolve_if_due(slab);
}

// A partition's block can be restored only in the slab that it was cut from.
bool Slabs::is_due_to_go(const Slab &slab) {
    return slab.free_count == slab.slot_count &&
           !slab.lane.load(std::memory_order_relaxed)->is_partition;
}

void Slabs::dissolve_if_due(Slab *slab) {
    if (!is_due_to_go(*slab)) return;
    slab->lane.load()->partial_slabs[slab->size_class].remove(slab);
    dissolve(slab);
}

bool Slabs::restore(Slot slot) {
    Slab *slab = slot.slab;
    const std::span slots{slab->free_slots(), slab->free_count};
    if (std::ranges::find(slots, slot.index) == slots.end()) return false;
    slab->set_state(slot.index, SlotState::live);
    take_live(slab);
    if (slab->free_count == 0) slab->lane.load()->partial_slabs[slab->size_class].remove(slab);
    return true;
}

void Slabs::dissolve(Slab *slab) {
    bytes_ -= slab->span->size;
    slab->lane.load()->slab_bytes[slab->size_class] -= slab->span->size;
    slab->span->range->index.set_slab(slab->span, nullptr);
    spare_for(slab->size_class, slab->span->size).push(slab);
    spans_.release(slab->span, *slab->lane.load(), slab->tag);
}

void Slabs::free_spare() {
    for (support::List<Slab> &spare : spare_) {
        while (Slab *slab = spare.pop()) {
            config_.services.bookkeeping_free(slab, Slab::footprint_bytes(slab->slot_count));
        }
    }
}

}  // namespace cistern::heap
