// Slabs: making them, and handing their slots out and in. All of it needs the heap's lock.
#pragma once

#include "pools/heap/space/range.hpp"
#include "pools/heap/space/spans.hpp"

namespace cistern::heap {

class Slabs : support::Immovable {
public:
    Slabs(const Config &config, Spans &spans) : config_{config}, spans_{spans} {}
    ~Slabs() { free_spare(); }

    [[nodiscard]] size_t span_bytes(const Lane &lane, SizeClass size_class) const;

    // Makes a span that was just carved for a lane one of its partial slabs. If that fails, the
    // span is free again.
    cistern_status create(Span *span, SizeClass size_class, Lane &lane);

    // Whether it would ever make a slab of that size for the class.
    [[nodiscard]] bool is_span_bytes(size_t bytes, SizeClass size_class) const {
        return bytes == bytes_for(size_class, length_of(size_class, bytes));
    }

    // Moves one of a lane's partial slabs to another. Nothing may be pending on it.
    static void transfer(Lane &from, Lane &to, SizeClass size_class);

    // Takes the slots of a new slab whose states were set to live.
    void take_live(Slab *slab);

    // Makes one slot of an unclaimed slab live. False if it is not free.
    bool restore(Slot slot);

    // For a partial slab that was a partition's.
    void dissolve_if_due(Slab *slab);

    // One of the lane's partial slabs, which is the caller's to take slots from until it unclaims.
    static Slab *claim(Lane &lane, SizeClass size_class);
    void unclaim(Slab *slab);

    // That many of its free slots, the one to hand out first at the end. They hold until the next
    // call.
    const uint16_t *take(Slab *slab, uint32_t count) {
        CISTERN_ASSERT(count <= slab->free_count);
        taken_blocks_ += count;
        taken_bytes_ += size_t{count} * slab->block_bytes;
        slab->free_count -= count;
        return slab->free_slots() + slab->free_count;
    }

    // The slot is idle, and behind nothing but the frees of its slab's lane.
    void give_back(Slot slot) {
        slot.slab->free_slots()[slot.slab->free_count] = static_cast<uint16_t>(slot.index);
        finish_giving_back(slot.slab, 1);
    }

    // The same for slots that the caller has written just above the slab's stack.
    void finish_giving_back(Slab *slab, uint32_t count);

    // Calls visit(base, size) on each run of the slots that nobody has taken.
    template <typename Visit>
    static void visit_free_runs(Slab &slab, Visit visit) {
        uint16_t *slots = slab.free_slots();
        std::sort(slots, slots + slab.free_count, std::greater<>{});
        for (size_t highest = 0, next = 1; highest < slab.free_count; highest = next++) {
            while (next < slab.free_count && slots[next] + 1 == slots[next - 1]) ++next;
            visit(slab.address_of(slots[next - 1]), (next - highest) * slab.block_bytes);
        }
    }

    // What is live, cached or pending.
    [[nodiscard]] size_t taken_blocks() const { return taken_blocks_; }
    [[nodiscard]] size_t taken_bytes() const { return taken_bytes_; }

    // What the slabs take up.
    [[nodiscard]] size_t bytes() const { return bytes_; }

    // Frees the structs of the slabs that are gone. No thread may be reading them.
    void free_spare();

    size_t pending_bytes = 0;  // of the taken ones, those that were freed and wait for streams

private:
    // Of at least 4 slots, at least 64, and those in at least 64 KiB.
    enum class Length : uint8_t { brief, middling, full };
    static constexpr size_t length_count = 3;

    [[nodiscard]] size_t bytes_for(SizeClass size_class, Length length) const;
    // The first that is of at least that size, or else the last.
    [[nodiscard]] Length length_of(SizeClass size_class, size_t bytes) const;
    support::List<Slab> &spare_for(SizeClass size_class, size_t bytes);
    static bool is_due_to_go(const Slab &slab);
    void dissolve(Slab *slab);

    const Config &config_;
    Spans &spans_;
    std::array<support::List<Slab>, length_count * class_count> spare_{};
    size_t taken_blocks_ = 0;
    size_t taken_bytes_ = 0;
    size_t bytes_ = 0;
};

}  // namespace cistern::heap
