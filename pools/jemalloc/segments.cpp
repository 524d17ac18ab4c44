#include "pools/jemalloc/segments.hpp"

#include <mutex>

#include "pools/common/sizing.hpp"
#include "src/support/try.hpp"

namespace cistern::jemalloc {
namespace {

constexpr size_t mebibyte = size_t{1} << 20;
constexpr size_t least_segment_pages = 32;

// The first page from this one on that is lent, or that is not; else end.
size_t next_page(const uint64_t *lent, size_t page, size_t end, bool is_lent) {
    for (; page < end; page = kit::align_up(page + 1, 64)) {
        const uint64_t bits = (is_lent ? lent[page / 64] : ~lent[page / 64]) >> page % 64;
        if (bits != 0) return std::min(end, page + static_cast<size_t>(std::countr_zero(bits)));
    }
    return end;
}

void flip_pages(uint64_t *lent, size_t page, size_t count) {
    while (count != 0) {
        const size_t run = std::min(count, 64 - page % 64);
        lent[page / 64] ^= UINT64_MAX >> (64 - run) << page % 64;
        page += run;
        count -= run;
    }
}

}  // namespace

Segments::Segments(const cistern_pool_args &args, size_t page_bytes)
    : services_{*args.services},
      owner_{args.owner},
      info_{*args.provider_info},
      page_bytes_{page_bytes},
      largest_step_bytes_{pools::share_of(pools::room_of(args), 16, 0, 64 * mebibyte)},
      largest_shared_bytes_{largest_step_bytes_ < least_segment_pages * page_bytes
                                ? 0
                                : std::min(pools::room_of(args) / 128, Marks::largest_bytes)} {}

Segments::~Segments() {
    support::in_two_tries([this] { return shrink(0); });
    for (const Segment *kept : shared_) services_.range_remove(kept->range);
    services_.wait_for_queries();
    while (Segment *segment = shared_.pop()) retire(segment);
    while (Segment *segment = spare_.pop()) kit::destroy(services_, segment);
}

void *Segments::lend_from(Segment &segment, size_t size, size_t alignment) const {
    const size_t end = segment.size / page_bytes_;
    const size_t count = size / page_bytes_;
    size_t page = next_page(segment.lent, segment.first_idle_page, end, false);
    segment.first_idle_page = page;
    for (;;) {
        const uintptr_t start = kit::align_up(segment.base + page * page_bytes_, alignment);
        page = (start - segment.base) / page_bytes_;
        if (page > end || count > end - page) return nullptr;
        const size_t obstacle = next_page(segment.lent, page, page + count, true);
        if (obstacle == page + count) {
            flip_pages(segment.lent, page, count);
            segment.idle_bytes -= size;
            return reinterpret_cast<void *>(start);
        }
        page = next_page(segment.lent, obstacle, end, false);
    }
}

void *Segments::lend(size_t size, size_t alignment, unsigned arena) {
    const std::lock_guard lock{pages_lock_};
    for (const bool takes_unused : {false, true}) {
        for (Segment *segment : shared_) {
            const bool is_unused = segment->idle_bytes == segment->size;
            if (segment->idle_bytes < size || is_unused != takes_unused) continue;
            if (is_unused) segment->arena = arena;
            if (segment->arena != arena) continue;
            if (void *base = lend_from(*segment, size, alignment)) return base;
        }
    }
    return nullptr;
}

size_t Segments::bytes_of(unsigned arena) {
    const std::lock_guard lock{pages_lock_};
    size_t bytes = 0;
    for (const Segment *segment : shared_) bytes += segment->arena == arena ? segment->size : 0;
    return bytes;
}

void Segments::take_back(void *base, size_t size) {
    Segment &segment = around(base);
    const size_t page = segment.offset_of(base) / page_bytes_;
    const std::lock_guard lock{pages_lock_};
    flip_pages(segment.lent, page, size / page_bytes_);
    segment.idle_bytes += size;
    segment.first_idle_page = std::min(segment.first_idle_page, page);
}

size_t Segments::lent_bits_bytes(const Segment &segment) const {
    return (segment.size / page_bytes_ / 64 + 1) * sizeof(uint64_t);
}

cistern_status Segments::take(size_t bytes, Segment *&segment) {
    segment = spare_.empty() ? kit::create<Segment>(services_) : spare_.pop();
    if (segment == nullptr) return CISTERN_OUT_OF_MEMORY;
    *segment = {};
    segment->memory_bytes = bytes;
    const cistern_status status =
        services_.segment_alloc(owner_, bytes, CISTERN_SOURCE_ANY, &segment->memory);
    if (status != CISTERN_OK) spare_.push(segment);
    return status;
}

cistern_status Segments::enter(Segment &segment) {
    CISTERN_TRY(services_.range_insert(owner_, reinterpret_cast<void *>(segment.base), segment.size,
                                       &segment, &segment.range));
    const std::lock_guard lock{pages_lock_};
    (segment.is_lone ? lone_ : shared_).push(&segment);
    return CISTERN_OK;
}

// The first and the last page are not lent. So jemalloc never merges across segments, and where the
// segment is itself a block of jemalloc's, its records of that block's two ends stay.
cistern_status Segments::grow(size_t size, size_t alignment, unsigned arena) {
    const size_t least_bytes =
        std::max(size + alignment + 4 * page_bytes_, least_segment_pages * page_bytes_);
    const size_t step_bytes =
        std::min(pools::share_of(bytes_of(arena), 4, 2 * mebibyte, SIZE_MAX), largest_step_bytes_);
    Segment *segment = nullptr;
    CISTERN_TRY(
        take(pools::segment_bytes_for(info_, std::max(least_bytes, step_bytes), 1), segment));
    const auto start = reinterpret_cast<uintptr_t>(segment->memory);
    segment->base = kit::align_up(start + 1, page_bytes_);
    segment->size = kit::align_down(start + segment->memory_bytes - 1, page_bytes_) - segment->base;
    segment->idle_bytes = segment->size;
    segment->lent = static_cast<uint64_t *>(services_.bookkeeping_alloc(lent_bits_bytes(*segment)));
    void *marks = services_.bookkeeping_alloc(Marks::bytes_for(segment->size));
    if (marks != nullptr) segment->marks.open(marks, segment->size);
    const cistern_status status =
        marks == nullptr || segment->lent == nullptr ? CISTERN_OUT_OF_MEMORY : enter(*segment);
    if (status != CISTERN_OK) abandon(segment);
    return status;
}

cistern_status Segments::add_lone(size_t size, size_t alignment, Segment *&segment) {
    CISTERN_TRY(take(pools::segment_bytes_for(info_, size, alignment), segment));
    segment->is_lone = true;
    segment->base = kit::align_up(reinterpret_cast<uintptr_t>(segment->memory), alignment);
    segment->size = kit::align_up(size, std::min(alignment, info_.alignment_bytes));
    const cistern_status status = enter(*segment);
    if (status != CISTERN_OK) abandon(segment);
    return status;
}

cistern_status Segments::remove(Segment *segment) {
    {
        const std::lock_guard lock{pages_lock_};
        (segment->is_lone ? lone_ : shared_).remove(segment);
    }
    services_.range_remove(std::exchange(segment->range, nullptr));
    const cistern_status status =
        services_.segment_free(owner_, segment->memory, segment->memory_bytes);
    if (status != CISTERN_OK && enter(*segment) == CISTERN_OK) return status;
    services_.wait_for_queries();
    retire(segment);
    return status;
}

cistern_status Segments::shrink(size_t keep_bytes) {
    for (Segment *segment : shared_) {
        if (services_.held_bytes(owner_) <= keep_bytes) break;
        if (segment->idle_bytes == segment->size &&
            services_.is_pinned(owner_, segment->memory, segment->memory_bytes) == 0)
            CISTERN_TRY(remove(segment));
    }
    return CISTERN_OK;
}

// For one that was taken and could not be entered.
void Segments::abandon(Segment *segment) {
    services_.segment_free(owner_, segment->memory, segment->memory_bytes);
    retire(segment);
}

void Segments::retire(Segment *segment) {
    if (segment->lent != nullptr)
        services_.bookkeeping_free(segment->lent, lent_bits_bytes(*segment));
    if (segment->marks.memory() != nullptr)
        services_.bookkeeping_free(segment->marks.memory(), Marks::bytes_for(segment->size));
    spare_.push(segment);
}

}  // namespace cistern::jemalloc
