// The large blocks that were freed on a lane since its last record, with no record of their own.
//
// They merge with their neighbours as any other, so that whole holes come to owe a record. If
// another lane wants such a hole first, this tells which of its bytes really do. Those are out of
// other streams' reach until the next record, or a fence, and so they are kept few.
#pragma once

#include "pools/heap/order/timeline.hpp"
#include "pools/heap/space/span.hpp"

namespace cistern::heap {

class SkippedFrees {
public:
    static constexpr size_t most_blocks = 32;

    struct Extent {
        uintptr_t begin;
        uintptr_t end;
    };

    [[nodiscard]] Tag tag() const { return tag_; }
    [[nodiscard]] bool are_owed(const Timeline &timeline) const {
        return tag_ > timeline.recorded();
    }
    // Whether the free span has its tag from these alone.
    [[nodiscard]] bool account_for(const Span &span) const {
        return span.has_skipped_free && span.tag == tag_;
    }
    // Smaller holes could not together hold more than it allows.
    [[nodiscard]] size_t least_hole_bytes() const { return most_bytes_ / most_blocks; }

    // Memory that other lanes come for is better recorded at once, for the next many frees.
    void pause() { paused_frees_ = 4096; }
    void resume() { paused_frees_ = 0; }
    bool counts_down_pause() { return paused_frees_ != 0 && --paused_frees_ != 0; }

    void restart(Tag tag, size_t most_bytes) {
        tag_ = tag;
        count_ = 0;
        room_bytes_ = most_bytes_ = most_bytes;
    }

    // These return false, having changed nothing, if a record is due.

    bool add(const Span &block) {
        if (is_latest(block.base, block.size)) return true;
        if (count_ == most_blocks || !spend(block.size)) return false;
        blocks_[count_++] = {block.base, block.end()};
        return true;
    }

    // A block that is cut from such a hole inherits its tag, and may be freed on another stream.
    bool pass_on(uintptr_t base, size_t size) { return is_latest(base, size) || spend(size); }

    // The first run of the addresses that is in none of the blocks. It may be empty.
    Extent first_gap(Extent within) {
        const std::span blocks{blocks_.data(), count_};
        std::ranges::sort(blocks, {}, &Extent::begin);
        for (const Extent &block : blocks) {
            if (block.begin > within.begin)
                return {within.begin, std::min(within.end, block.begin)};
            within.begin = std::clamp(block.end, within.begin, within.end);
        }
        return within;
    }

private:
    [[nodiscard]] bool is_latest(uintptr_t base, size_t size) const {
        return count_ != 0 && base >= blocks_[count_ - 1].begin &&
               base + size <= blocks_[count_ - 1].end;
    }

    bool spend(size_t size) {
        if (size > room_bytes_) return false;
        room_bytes_ -= size;
        return true;
    }

    size_t paused_frees_ = 0;
    Tag tag_ = 0;
    size_t count_ = 0;
    size_t room_bytes_ = 0;
    size_t most_bytes_ = 0;
    std::array<Extent, most_blocks> blocks_{};
};

}  // namespace cistern::heap
