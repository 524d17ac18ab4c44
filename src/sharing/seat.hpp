// How an exporter learns what is mapped and open, though opens from a cache make no system call.
//
// An importing process has a seat at each of its exporters: shared memory with a mark for each of
// its imports, and a socket that ends with either process. It sends both through the exporter's
// door, or through a seat that it has already, and needs no answer. The exporter rings on the
// socket when something should be unmapped.
//
// An importer writes a mark and then reads the table; the exporter writes the table and then reads
// the marks. So one of them sees the other.
#pragma once

#include <bit>

#include "src/sharing/generations.hpp"

namespace cistern::sharing {

// A share's stamp in one word, with whether it is open. It is never 0.
struct Mark {
    static constexpr unsigned slot_bits = std::bit_width(Table::slot_count - 1);

    static uint64_t of(Stamp share, bool is_open) {
        return ((share.generation << slot_bits | share.slot % Table::slot_count) << 2) |
               (is_open ? 3 : 1);
    }
    static uint64_t slot_of(uint64_t mark) { return (mark >> 2) % Table::slot_count; }
    static bool is_open(uint64_t mark) { return (mark & 2) != 0; }
};

struct SeatMemory {
    static constexpr size_t mark_count = (size_t{1} << 17) - 2;

    std::atomic<uint64_t> answers;  // one more each time that the importer has heard ringing
    std::atomic<uint64_t> used_count;
    std::array<std::atomic<uint64_t>, mark_count> marks;
};

// The importer's side. Nothing here uses malloc.
class Seat {
public:
    // 0 or an errno. fill(seat) writes the marks that the exporter must never see it without.
    template <typename Fill>
    int take(const platform::Descriptor &way_in, Fill fill) {
        platform::Descriptor file;
        int error = memory_.create("cistern-seat", file);
        if (error == 0) fill(*this);
        if (error == 0) error = send(way_in, file);
        if (error != 0) leave();
        return error;
    }
    void leave();
    void swap(Seat &other) noexcept;

    [[nodiscard]] bool is_taken() const { return static_cast<bool>(memory_); }
    [[nodiscard]] const platform::Descriptor &socket() const { return socket_; }
    // Takes the rings so far. False if the exporter has hung up.
    bool answer();

    // These do nothing unless it is taken.
    void mark(uint32_t place, uint64_t value, std::memory_order order) {
        if (memory_) memory_->marks[place].store(value, order);
    }
    void set_used_count(uint32_t count) {
        if (memory_) memory_->used_count = count;
    }

private:
    int send(const platform::Descriptor &way_in, const platform::Descriptor &file);

    platform::Descriptor socket_;
    platform::SharedMemory<SeatMemory> memory_;
};

}  // namespace cistern::sharing
