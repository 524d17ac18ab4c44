#include "src/cli/replay/verifier.hpp"

#include <algorithm>
#include <cstring>

namespace cistern::cli {
namespace {

constexpr size_t mark_bytes = sizeof(uint32_t);
constexpr size_t mark_spacing_bytes = size_t{2} << 20;
constexpr size_t batch_marks = size_t{1} << 16;

// Differs from block to block and from place to place. No byte is zero, as a fresh page's are.
uint32_t mark_value(uint64_t serial, size_t offset) {
    constexpr uint64_t odd = 0x9e3779b97f4a7c15;
    uint64_t mixed = (serial * odd + offset) * odd;
    mixed = (mixed ^ mixed >> 32) * odd;
    return static_cast<uint32_t>(mixed >> 32) | 0x01010101;
}

// Drivers fill with a word only where it is whole and aligned.
size_t pattern_bytes(const std::byte *address, size_t length) {
    const bool aligned = reinterpret_cast<uintptr_t>(address) % mark_bytes == 0;
    return aligned && length == mark_bytes ? mark_bytes : 1;
}

}  // namespace

Verifier::Verifier(const Trace &trace, cistern_pool *pool, std::span<void *const> streams)
    : trace_(trace), pool_(pool), streams_(streams) {
    cistern_pool *staging_pool = nullptr;
    check(cistern_pool_create(cistern_pool_provider(pool), "pool=direct", &staging_pool));
    staging_pool_.reset(staging_pool);
    void *staging = nullptr;
    check(cistern_alloc(staging_pool, batch_marks * mark_bytes, 0, &staging));
    staging_.reset(staging);
}

// After a failure, copies to the staging block may still be queued.
Verifier::~Verifier() {
    for (void *stream : streams_) cistern_stream_synchronize(pool_, stream);
}

// The inner marks sit at multiples of 2 MiB in the address space, not in the block. So two blocks
// that share a physical page write to the same bytes, and host memory stays almost untouched.
std::vector<Verifier::Mark> Verifier::marks_of(const std::byte *base, const LiveBlock &block) {
    const size_t size = block.allocation.size;
    std::vector<Mark> marks;
    size_t marked_end = 0;
    const auto add = [&](size_t offset) {
        offset = std::max(offset, marked_end);
        if (offset >= size) return;
        const size_t length = std::min(mark_bytes, size - offset);
        uint32_t value = mark_value(block.serial, offset);
        if (pattern_bytes(base + offset, length) == 1) value = (value & 0xff) * 0x01010101;
        marks.push_back({offset, length, value, block.allocation.line});
        marked_end = offset + length;
    };
    add(0);
    const size_t past_boundary = reinterpret_cast<uintptr_t>(base) % mark_spacing_bytes;
    for (size_t offset = mark_spacing_bytes - past_boundary; offset < size;
         offset += mark_spacing_bytes) {
        add(offset);
    }
    add(size - std::min(size, mark_bytes));
    return marks;
}

void Verifier::refuse(uint32_t line, const std::string &cause) const {
    throw Failure(replay::at_line(trace_.name, line, "verification failed: " + cause));
}

void Verifier::check_at(uint32_t line, cistern_status status) const {
    if (status != CISTERN_OK) refuse(line, cistern_last_error());
}

void Verifier::refuse_overlap(const Event &event, const std::byte *base) const {
    const auto after = live_.lower_bound(base + event.size);
    if (after == live_.begin()) return;
    const auto &[other_base, other] = *std::prev(after);
    if (other_base + other.allocation.size <= base) return;
    refuse(event.line,
           "this block overlaps the live one from line " + std::to_string(other.allocation.line));
}

void Verifier::after_allocate(const Event &event, void *block) {
    if (event.size == 0) return;
    auto *base = static_cast<std::byte *>(block);
    refuse_overlap(event, base);
    const LiveBlock &live = live_[base] = {event, next_serial_++};
    for (const Mark &mark : marks_of(base, live)) {
        std::byte *address = base + mark.offset;
        check_at(event.line,
                 cistern_fill_async(address, &mark.value, pattern_bytes(address, mark.length),
                                    mark.length, streams_[event.stream]));
    }
}

void Verifier::before_free(const Event &event, void *block) {
    if (event.size == 0) return;
    const auto *base = static_cast<const std::byte *>(block);
    const LiveBlock live = live_.at(base);
    live_.erase(base);
    // The traced program ordered the two streams in some way that a trace does not show.
    if (live.allocation.stream != event.stream) {
        check_at(event.line, cistern_stream_synchronize(pool_, streams_[live.allocation.stream]));
    }
    for (const Mark &mark : marks_of(base, live)) {
        if (staged_.size() == batch_marks) flush();
        uint32_t *place = static_cast<uint32_t *>(staging_.get()) + staged_.size();
        check_at(event.line, cistern_copy_async(place, base + mark.offset, mark.length,
                                                streams_[event.stream]));
        staged_.push_back(mark);
    }
}

void Verifier::flush() {
    for (void *stream : streams_) check(cistern_stream_synchronize(pool_, stream));
    std::vector<uint32_t> found(staged_.size());
    check(cistern_copy(found.data(), staging_.get(), found.size() * mark_bytes));
    for (size_t index = 0; index < staged_.size(); ++index) {
        const Mark &mark = staged_[index];
        if (std::memcmp(&found[index], &mark.value, mark.length) == 0) continue;
        refuse(mark.line, "this block lost the data at offset " + std::to_string(mark.offset) +
                              " while it was live");
    }
    checked_marks_ += staged_.size();
    staged_.clear();
}

}  // namespace cistern::cli
