// A table in shared memory through which importers see, with no system call, what is still there.
#pragma once

#include <atomic>
#include <vector>

#include "src/platform/shared_memory.hpp"
#include "src/sharing/handle.hpp"

namespace cistern::sharing {

struct Table {
    static constexpr size_t slot_count = size_t{1} << 22;

    platform::Lifeline lifeline;
    // Of shares, so that importers know when to look.
    alignas(64) std::atomic<uint64_t> withdrawals;
    std::atomic<uint64_t> is_deciding;  // see claims.hpp
    alignas(64) std::array<std::atomic<uint64_t>, slot_count> slots;

    [[nodiscard]] bool shows(Stamp stamp) const {
        return stamp.slot < slot_count &&
               slots[stamp.slot].load(std::memory_order_acquire) == stamp.generation;
    }
};

// The exporter's side. The caller holds locks::exports.
class Generations {
public:
    Generations();  // throws Error
    ~Generations();
    Generations(const Generations &) = delete;
    Generations &operator=(const Generations &) = delete;

    [[nodiscard]] Table &table() const { return *table_; }
    [[nodiscard]] platform::Descriptor &file() { return file_; }
    [[nodiscard]] platform::Descriptor &claims_file() { return claims_file_; }

    // A slot, with a generation that was never used, which the table does not show yet. Throws
    // Error.
    Stamp take();
    void give_back(Stamp stamp);

    void show(Stamp stamp) {
        table_->slots[stamp.slot].store(stamp.generation, std::memory_order_release);
    }
    void hide(Stamp stamp) { table_->slots[stamp.slot].store(0, std::memory_order_release); }

private:
    platform::Descriptor file_;
    platform::Descriptor claims_file_;
    Table *table_ = nullptr;
    uint64_t last_generation_ = 0;
    uint32_t used_count_ = 0;
    std::vector<uint32_t> free_slots_;  // it has room for all that were ever used
};

// An importer's side.
class TableView {
public:
    explicit TableView(const platform::Descriptor &file);  // throws Error
    ~TableView();
    TableView(const TableView &) = delete;
    TableView &operator=(const TableView &) = delete;

    const Table *operator->() const { return table_; }

private:
    Table *table_ = nullptr;
};

}  // namespace cistern::sharing
