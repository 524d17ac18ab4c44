#include "src/debug/ledger.hpp"

namespace cistern::debug {
namespace {

void count_in(core::Holding &holding, size_t bytes) {
    ++holding.blocks;
    holding.bytes += bytes;
}

void count_out(core::Holding &holding, size_t bytes) {
    --holding.blocks;
    holding.bytes -= bytes;
}

}  // namespace

void Ledger::Unclaim::operator()(Block *block) const {
    const std::lock_guard lock{ledger_lock};
    block->is_claimed = false;
}

Ledger::Claim Ledger::add(const Block &block) {
    Block *added = nullptr;
    core::guarded([&] {
        const std::lock_guard lock{ledger_lock};
        added = &blocks_.emplace(block.base, block).first->second;
        count_in(live_, block.size);
        peak_bytes_ = std::max(peak_bytes_, live_.bytes);
    });
    return Claim{added};
}

// find() gives a block or null, and may change the ledger only if that block is not claimed.
template <typename Find>
Ledger::Claim Ledger::claim(Find find) {
    Block *block = nullptr;
    kit::wait_until([&] {
        const std::lock_guard lock{ledger_lock};
        block = find();
        return block == nullptr || !std::exchange(block->is_claimed, true);
    });
    return Claim{block};
}

Ledger::Claim Ledger::claim_at(const void *base) {
    return claim([&] {
        const auto found = blocks_.find(static_cast<const char *>(base));
        return found == blocks_.end() ? nullptr : &found->second;
    });
}

Ledger::Claim Ledger::claim_live(const void *base) {
    Claim block = claim_at(base);
    return block != nullptr && block->is_live ? std::move(block) : nullptr;
}

Ledger::Claim Ledger::claim_after(const void *base, IfClaimed if_claimed) {
    return claim([&] {
        auto found = blocks_.upper_bound(static_cast<const char *>(base));
        while (if_claimed == IfClaimed::pass_over && found != blocks_.end() &&
               found->second.is_claimed)
            ++found;
        return found == blocks_.end() ? nullptr : &found->second;
    });
}

Ledger::Claim Ledger::claim_oldest_delayed(size_t keep_bytes, bool keeps_one) {
    return claim([&]() -> Block * {
        if (delayed_.bytes <= keep_bytes || (keeps_one && oldest_ == newest_)) return nullptr;
        if (oldest_->is_claimed) return oldest_;
        count_out(delayed_, oldest_->outer_bytes());
        return std::exchange(oldest_, oldest_->next_delayed);
    });
}

void Ledger::delay(Block &block) {
    const std::lock_guard lock{ledger_lock};
    block.is_live = false;
    count_out(live_, block.size);
    enqueue(block);
}

void Ledger::enqueue(Block &block) {
    block.next_delayed = nullptr;
    (oldest_ == nullptr ? oldest_ : newest_->next_delayed) = &block;
    newest_ = &block;
    count_in(delayed_, block.outer_bytes());
}

Ledger::Blocks::node_type Ledger::extract(Block &block) {
    const std::lock_guard lock{ledger_lock};
    if (block.is_live) count_out(live_, block.size);
    return blocks_.extract(block.base);
}

void Ledger::restore(Blocks::node_type node) {
    const std::lock_guard lock{ledger_lock};
    Block &block = blocks_.insert(std::move(node)).position->second;
    block.is_claimed = false;
    block.is_live ? count_in(live_, block.size) : enqueue(block);
}

bool Ledger::find_live(const void *ptr, void *&base, size_t &size) const {
    const auto *address = static_cast<const char *>(ptr);
    const std::lock_guard lock{ledger_lock};
    const auto after = blocks_.upper_bound(address);
    if (after == blocks_.begin()) return false;
    const Block &block = std::prev(after)->second;
    base = block.base;
    size = block.size;
    return block.is_live && static_cast<size_t>(address - block.base) < block.size;
}

core::Holding Ledger::live() const {
    const std::lock_guard lock{ledger_lock};
    return live_;
}

size_t Ledger::peak_bytes() const {
    const std::lock_guard lock{ledger_lock};
    return peak_bytes_;
}

void Ledger::restart_peak() {
    const std::lock_guard lock{ledger_lock};
    peak_bytes_ = live_.bytes;
}

size_t Ledger::delayed_blocks() const {
    const std::lock_guard lock{ledger_lock};
    return delayed_.blocks;
}

void Ledger::walk(void (*visit)(const cistern_block_record *, void *), void *data) const {
    const std::lock_guard lock{ledger_lock};
    for (const auto &[base, block] : blocks_) {
        const cistern_block_record record{
            sizeof record, block.base, block.size, block.alignment, 0, 0, 0};
        if (block.is_live) visit(&record, data);
    }
}

void Ledger::set_label(const void *base, std::string_view label) {
    const std::lock_guard lock{ledger_lock};
    if (const auto found = blocks_.find(static_cast<const char *>(base)); found != blocks_.end())
        found->second.label = label.empty() ? core::ShortName{} : core::ShortName{label};
}

core::ShortName Ledger::label_of(const Block &block) const {
    const std::lock_guard lock{ledger_lock};
    return block.label;
}

void Ledger::raise_alignment(const void *base, size_t alignment) {
    const std::lock_guard lock{ledger_lock};
    if (const auto found = blocks_.find(static_cast<const char *>(base)); found != blocks_.end())
        found->second.alignment = std::max(found->second.alignment, alignment);
}

void Ledger::forget_claims() {
    for (auto &[base, block] : blocks_) {
        if (std::exchange(block.is_claimed, false)) block.is_marked = false;
    }
}

}  // namespace cistern::debug
