// Blocks' contents laid end to end make an image, which is worked on in slices.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace cistern::migration {

inline constexpr size_t slice_bytes = size_t{4} << 20;

constexpr size_t slice_count(size_t image_bytes) {
    return image_bytes / slice_bytes + (image_bytes % slice_bytes != 0 ? 1 : 0);
}

// Where in memory the parts of an image are. Some parts may be nowhere.
class Layout {
public:
    // In order of offset. Neighbours become one, so that they take one copy, unless is_apart.
    void add(size_t offset, void *address, size_t size, bool is_apart) {
        Extent *last = extents_.empty() ? nullptr : &extents_.back();
        if (!is_apart && last != nullptr && last->offset + last->size == offset &&
            last->address + last->size == address) {
            last->size += size;
        } else {
            extents_.push_back({offset, static_cast<char *>(address), size});
        }
    }

    // Calls visit(offset from `from`, address, size) on what lies in these bytes of the image.
    template <typename Visit>
    void visit(size_t from, size_t size, Visit visit) const {
        auto next = std::ranges::partition_point(
            extents_, [from](const Extent &extent) { return extent.offset + extent.size <= from; });
        for (; next != extents_.end() && next->offset < from + size; ++next) {
            const size_t begin = std::max(from, next->offset);
            const size_t end = std::min(from + size, next->offset + next->size);
            visit(begin - from, next->address + (begin - next->offset), end - begin);
        }
    }

    [[nodiscard]] bool has_any(size_t from, size_t size) const {
        bool found = false;
        visit(from, size, [&](size_t, char *, size_t) { found = true; });
        return found;
    }

private:
    struct Extent {
        size_t offset;
        char *address;
        size_t size;
    };

    std::vector<Extent> extents_;
};

}  // namespace cistern::migration
