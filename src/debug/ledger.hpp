// The blocks of a debugged pool, live and delayed. It takes ledger_lock for each step, and its
// memory does not come from malloc.
#pragma once

#include <map>

#include "src/core/base/bookkeeping.hpp"
#include "src/core/block/call_sites.hpp"
#include "src/core/block/usage_report.hpp"

namespace cistern::debug {

inline constinit kit::Lock ledger_lock;  // of all debugged pools

// The program's block, inside the one that the pool gave.
struct Block {
    char *base;
    size_t size;
    size_t alignment;
    size_t lead_bytes = 0;   // of the pool's block, before base
    size_t trail_bytes = 0;  // and after the end
    // Only the thread that has claimed the block uses these.
    bool is_marked = false;    // its guards are written, and if it is delayed, its poison
    bool is_noted = false;     // Memcheck knows it as an allocation
    bool is_captured = false;  // a graph may use it even after its free
    bool is_recorded = false;  // work on other streams may be pending at its free
    const core::Stack *allocated_by = core::CallSites::in_hand();
    const core::Stack *freed_by = nullptr;
    // The ledger's own.
    core::ShortName label{};
    bool is_live = true;
    bool is_claimed = true;
    Block *next_delayed = nullptr;

    [[nodiscard]] char *outer() const { return base - lead_bytes; }
    [[nodiscard]] size_t outer_bytes() const { return lead_bytes + size + trail_bytes; }
};

class Ledger {
    using Blocks = std::map<const char *, Block, std::less<>,
                            core::BookkeepingAllocator<std::pair<const char *const, Block>>>;

public:
    // One thread at a time has a block, and may touch its memory.
    struct Unclaim {
        void operator()(Block *block) const;
    };
    using Claim = std::unique_ptr<Block, Unclaim>;
    enum class IfClaimed : uint8_t { wait, pass_over };

    // Null, with the message set, if there is no memory.
    Claim add(const Block &block);

    // Each waits for another thread's claim to end, and is null if there is no such block.
    Claim claim_at(const void *base);
    Claim claim_live(const void *base);
    Claim claim_after(const void *base, IfClaimed if_claimed);
    // It leaves the queue, unless the delayed blocks take no more than this or it is the only one.
    Claim claim_oldest_delayed(size_t keep_bytes, bool keeps_one);

    // Puts it at the end of the queue.
    void delay(Block &block);

    // Forgets the block, and then has release() give it to the pool, which may hand it out again at
    // once. If that fails, the block is as it was.
    template <typename Release>
    cistern_status remove(Claim claim, Release release) {
        Blocks::node_type node = extract(*claim.release());
        const cistern_status status = release();
        if (status != CISTERN_OK) restore(std::move(node));
        return status;
    }

    bool find_live(const void *ptr, void *&base, size_t &size) const;
    [[nodiscard]] core::Holding live() const;
    [[nodiscard]] size_t peak_bytes() const;
    void restart_peak();
    [[nodiscard]] size_t delayed_blocks() const;
    void walk(void (*visit)(const cistern_block_record *, void *), void *data) const;

    void set_label(const void *base, std::string_view label);
    [[nodiscard]] core::ShortName label_of(const Block &block) const;
    void raise_alignment(const void *base, size_t alignment);

    // In a forked child. What a lost thread was doing to a block is unknown.
    void forget_claims();

private:
    template <typename Find>
    Claim claim(Find find);
    Blocks::node_type extract(Block &block);
    void restore(Blocks::node_type node);
    void enqueue(Block &block);

    Blocks blocks_;
    size_t peak_bytes_ = 0;
    core::Holding live_;
    core::Holding delayed_;
    Block *oldest_ = nullptr;
    Block *newest_ = nullptr;
};

}  // namespace cistern::debug
