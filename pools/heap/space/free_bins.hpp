// Best fit in constant time: free spans in bins by size, with bitmaps of the bins that have any.
// The spans of slabs' segments have the lowest bins, where no search for a block comes.
#pragma once

#include <array>
#include <bit>

#include "pools/heap/space/span.hpp"
#include "src/support/list.hpp"

namespace cistern::heap {

class FreeBins {
public:
    [[nodiscard]] bool empty() const { return used_rows_ == 0; }

    void insert(Span *span) {
        const unsigned bin = bin_of(*span);
        span->bins = this;
        span->bin = static_cast<uint16_t>(bin);
        bins_[bin].push(span);
        used_bins_[bin / row_bins] |= uint32_t{1} << (bin % row_bins);
        used_rows_ |= uint64_t{1} << (bin / row_bins);
    }

    void remove(Span *span) {
        CISTERN_ASSERT(span->bins == this && span->bin == bin_of(*span));
        const unsigned bin = span->bin;
        bins_[bin].remove(span);
        if (!bins_[bin].empty()) return;
        used_bins_[bin / row_bins] &= ~(uint32_t{1} << (bin % row_bins));
        if (used_bins_[bin / row_bins] == 0) used_rows_ &= ~(uint64_t{1} << (bin / row_bins));
    }

    // Whether the span is linked into the bin for its size.
    [[nodiscard]] bool holds(const Span &span) const {
        return span.bin == bin_of(span) &&
               (used_bins_[span.bin / row_bins] >> (span.bin % row_bins) & 1) != 0 &&
               (span.previous == nullptr ? bins_[span.bin].first() : span.previous->next) == &span;
    }

    // A span of at least size bytes, within a bin's width of the smallest; null if there is none.
    // It looks at only the first few of the size's own bin, so it may miss one there. A search for
    // slabs goes on among the other spans.
    [[nodiscard]] Span *find(size_t size, bool for_slabs = false) const {
        // Programs repeat exact sizes, so the size's own bin comes first.
        const unsigned bin = bin_of(size, for_slabs);
        if (Span *span = best_in(bin, size)) return span;
        unsigned row = bin / row_bins;
        uint32_t above = used_bins_[row] & (~uint32_t{1} << (bin % row_bins));
        if (above == 0) {
            const uint64_t rows = used_rows_ & (~uint64_t{1} << row);
            if (rows == 0) return nullptr;
            row = static_cast<unsigned>(std::countr_zero(rows));
            above = used_bins_[row];
        }
        return best_in(row * row_bins + static_cast<unsigned>(std::countr_zero(above)), size);
    }

    // From the largest bin down, the slabs' last, until visit returns false. visit may remove the
    // span that it is given, and may insert spans, which it is then given or not.
    template <typename Visit>
    void visit_largest_first(Visit visit) const {
        visit_bins<Way::down>([&](const Bin &bin) {
            for (Span *span : bin) {
                if (!visit(span)) return false;
            }
            return true;
        });
    }

    // The same by whole bins, in each of which the spans that changed last come first.
    using Bin = support::List<Span>;
    enum class Way : uint8_t { down, up };
    template <Way way, typename Visit>
    void visit_bins(Visit visit) const {
        for (uint64_t rows = used_rows_; rows != 0;) {
            const unsigned row = take_next<way>(rows);
            for (uint64_t bins = used_bins_[row]; bins != 0;) {
                const Bin &bin = bins_[row * row_bins + take_next<way>(bins)];
                if (!bin.empty() && !visit(bin)) return;
            }
        }
    }

private:
    // A row for each doubling, so a bin is at most 1/32 of its sizes wide.
    static constexpr unsigned row_shift = 5;
    static constexpr unsigned row_bins = 1U << row_shift;
    static constexpr unsigned slab_rows =
        static_cast<unsigned>(std::countr_zero(slab_segment_size_bound / unit_bytes)) - row_shift +
        1;
    static constexpr unsigned row_count =
        slab_rows + static_cast<unsigned>(std::countr_zero(span_size_bound / unit_bytes)) -
        row_shift + 1;
    static_assert(row_count <= 64);
    static constexpr int spans_tried = 4;

    static unsigned bin_of(const Span &span) { return bin_of(span.size, span.is_for_slabs); }

    static unsigned bin_of(size_t size, bool for_slabs) {
        const size_t units = size / unit_bytes;
        const unsigned shift =
            63 - row_shift - static_cast<unsigned>(std::countl_zero(units | row_bins));
        return (shift + (for_slabs ? 0 : slab_rows)) * row_bins +
               static_cast<unsigned>(units >> shift);
    }

    template <Way way>
    static unsigned take_next(uint64_t &bits) {
        const auto next = static_cast<unsigned>(way == Way::up ? std::countr_zero(bits)
                                                               : 63 - std::countl_zero(bits));
        bits ^= uint64_t{1} << next;
        return next;
    }

    [[nodiscard]] Span *best_in(unsigned bin, size_t size) const {
        Span *best = nullptr;
        Span *span = bins_[bin].first();
        for (int tried = 0; span != nullptr && tried < spans_tried; span = span->next, ++tried) {
            if (span->size == size) return span;
            if (span->size > size && (best == nullptr || span->size < best->size)) best = span;
        }
        return best;
    }

    uint64_t used_rows_ = 0;
    std::array<uint32_t, row_count> used_bins_{};
    std::array<Bin, size_t{row_count} * row_bins> bins_{};
};

}  // namespace cistern::heap
