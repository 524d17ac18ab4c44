// A table in shared memory through which importers see, with no system call, what is still there.
#pragma once

#include <atomic>

#include "src/platform/shared_memory.hpp"
#include "src/sharing/handle.hpp"
#include "src/sharing/slots.hpp"

namespace cistern::sharing {

struct Table {
    static constexpr size_t slot_count = size_t{1} << 22;
    // Beside a block's generation while its pool's pages are claimed: it is not to be opened.
    static constexpr uint64_t barred = uint64_t{1} << 63;

    platform::Lifeline lifeline;
    alignas(64) std::array<std::atomic<uint64_t>, slot_count> slots;

    [[nodiscard]] uint64_t at(uint64_t slot) const {
        return slot < slot_count ? slots[slot].load() : 0;
    }
    [[nodiscard]] bool shows(Stamp stamp) const {
        return (at(stamp.slot) & ~barred) == stamp.generation;
    }
};

// The exporter's side. The caller holds exports_lock.
class Generations {
public:
    Generations();  // throws Error

    [[nodiscard]] Table &table() const { return *table_; }
    [[nodiscard]] platform::Descriptor &file() { return file_; }

    // A slot, with a generation that was never used, which the table does not show yet. Throws
    // Error.
    Stamp take();
    void give_back(Stamp stamp);

    void show(Stamp stamp, bool is_barred = false) {
        table_->slots[stamp.slot].store(stamp.generation | (is_barred ? Table::barred : 0),
                                        std::memory_order_release);
    }
    void hide(Stamp stamp) { table_->slots[stamp.slot].store(0, std::memory_order_release); }

private:
    platform::Descriptor file_;
    platform::SharedMemory<Table> table_;
    uint64_t last_generation_ = 0;
    Slots slots_;
};

}  // namespace cistern::sharing
