#include "pools/heap/space/block_index.hpp"

namespace cistern::heap {
namespace {

uint64_t bits_below(uint64_t word, size_t bit) {
    return word & ((uint64_t{1} << (bit % 64)) - 1);
}

size_t highest_bit(uint64_t word) {
    return static_cast<size_t>(63 - std::countl_zero(word));
}

}  // namespace

cistern_status BlockIndex::open(const Config &config, uintptr_t base, size_t size) {
    cell_shift_ = config.cell_shift;
    origin_ = kit::align_down(base, config.cell_bytes);
    const size_t cell_count = cell_of(base + size - 1) + 1;
    const size_t start_words = cell_count / 64 + 1;
    table_bytes_ = cell_count * sizeof(void *) +
                   (cell_count + start_words * line_words + start_words / 64 + 1) * sizeof(Word);
    cells_ = static_cast<Word *>(config.services.bookkeeping_alloc(table_bytes_));
    if (cells_ == nullptr) return CISTERN_OUT_OF_MEMORY;
    spans_ = reinterpret_cast<Span **>(cells_ + cell_count);
    starts_ = reinterpret_cast<Word *>(spans_ + cell_count);
    summary_ = starts_ + start_words * line_words;
    return CISTERN_OK;
}

void BlockIndex::close(const Config &config) {
    config.services.bookkeeping_free(std::exchange(cells_, nullptr), table_bytes_);
}

void BlockIndex::set_slab(const Span *span, Slab *slab) {
    for (size_t cell = cell_of(span->base); cell <= cell_of(span->end() - 1); ++cell) {
        cells_[cell].store(reinterpret_cast<uint64_t>(slab), std::memory_order_release);
    }
}

bool BlockIndex::query(uintptr_t address, uintptr_t &base, size_t &size) const {
    size_t cell = cell_of(address);
    if (slab_in(cells_[cell].load(std::memory_order_acquire)) != nullptr)
        return query_slot(address, base, size);
    return covers(cell, address, base, size) ||
           (start_before(cell) && covers(cell, address, base, size));
}

bool BlockIndex::covers(size_t cell, uintptr_t address, uintptr_t &base, size_t &size) const {
    const uint64_t word = cells_[cell].load(std::memory_order_acquire);
    if ((word & block_bit) == 0) return false;
    base = origin_ + (cell << cell_shift_) + (bits_below(word, size_shift) - block_bit);
    size = word >> size_shift;
    return address - base < size;
}

// No bit between a live block's start and an address inside it changes, so a racing writer can
// only make this miss a block that is being freed.
bool BlockIndex::start_before(size_t &cell) const {
    size_t word = cell / 64;
    uint64_t starts = bits_below(starts_in(word).load(std::memory_order_acquire), cell);
    while (starts == 0) {
        size_t group = word / 64;
        uint64_t words = bits_below(summary_[group].load(std::memory_order_acquire), word);
        while (words == 0 && group != 0) words = summary_[--group].load(std::memory_order_acquire);
        if (words == 0) return false;
        word = group * 64 + highest_bit(words);
        starts = starts_in(word).load(std::memory_order_acquire);
    }
    cell = word * 64 + highest_bit(starts);
    return true;
}

}  // namespace cistern::heap
