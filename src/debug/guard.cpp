#include "src/debug/guard.hpp"

#include <cinttypes>
#include <cstdlib>
#include <cstring>
#include <span>

#include "src/core/alloc/alloc.hpp"
#include "src/core/base/abi.hpp"
#include "src/core/base/log.hpp"
#include "src/core/block/lookup.hpp"
#include "src/core/provider/streams.hpp"
#include "src/debug/exit.hpp"
#include "src/support/try.hpp"

namespace cistern::debug {
namespace {

using core::Order;

// A guard before a block is as long as its alignment, so beyond this there is none.
constexpr size_t largest_lead_bytes = size_t{64} << 10;

size_t delay_bytes_of(const cistern_pool &pool) {
    const cistern_provider_info &info = pool.provider->info;
    const size_t usual = size_t{info.kind == CISTERN_MEMORY_DEVICE ? 1024U : 256U} << 20;
    return std::min({usual, pool.accounting.limit_bytes() / 4,
                     info.total_bytes == 0 ? usual : info.total_bytes / 4});
}

// The host would fault on a buffer that has been freed, or on pinned memory after a device's reset.
bool check_guards(cistern_pool &pool) {
    const cistern_provider &provider = *pool.provider;
    const bool may_be_gone = is_borrowed(provider) || core::is_present(provider.fallback) ||
                             provider.info.kind == CISTERN_MEMORY_PINNED;
    if (Guard *guard = pool.extensions.find<Guard>(); guard != nullptr && !may_be_gone)
        guard->check_all(Ledger::IfClaimed::pass_over);
    return false;
}

// The newest handler runs first, so this one comes before the driver's. Call it once the pool has
// memory, and so its driver has started.
void check_guards_at_exit(const cistern_pool &pool) {
    static constinit std::array<std::atomic<bool>, 2> has_handler{};
    std::atomic<bool> &has_one =
        has_handler[pool.provider->info.kind == CISTERN_MEMORY_HOST ? 0 : 1];
    if (!has_one && !has_one.exchange(true))
        (void)std::atexit([] { report_on_each_pool(check_guards); });
}

}  // namespace

Guard::Guard(cistern_pool &pool, bool writes)
    : Layer{pool},
      marks_{pool, writes},
      guard_bytes_{std::max<size_t>(pool.least_alignment, 64)},
      delay_bytes_{delay_bytes_of(pool)} {
    pool.settings.has_exact_sizes = true;
}

// Runs a step on the pool's memory, unless a reset or a suspend has taken that away.
template <typename Step>
cistern_status Guard::touch(Step step) {
    return pool_.access.pass([&] {
        CISTERN_TRY(pool_.access.admit_access("checking a block"));
        CISTERN_TRY(core::check_memory(pool_));
        return core::guarded(step);
    });
}

template <typename Visit>
void Guard::visit_all(Visit visit, Ledger::IfClaimed if_claimed) {
    for (const void *last = nullptr; Claim block = ledger_.claim_after(last, if_claimed);) {
        last = block->base;
        visit(std::move(block));
    }
}

bool Guard::is_captured(Order order) const {
    cistern_stream_info info;
    return (core::is_present(inner_.captures) && pool_.brackets.open != 0) ||
           (order && core::describe_stream(*pool_.provider, *order, info) != CISTERN_OK);
}

// Waits for the stream. False if that cannot be done, and the block must be left alone.
bool Guard::settle(Order order) const {
    const auto &streams = pool_.provider->streams;
    return !is_captured(order) &&
           (!order || streams.synchronize_stream(streams.state, *order) == CISTERN_OK);
}

Guard::Finding Guard::tell(const Block &block, const char *fault, const char *detail,
                           const core::Stack *culprit) {
    const core::ShortName label = ledger_.label_of(block);
    Finding finding{};
    (void)std::snprintf(
        finding.data(), finding.size(), "%s: %s of the %zu-byte block %s%sat 0x%" PRIxPTR "%s",
        core::title_of(pool_).data(), fault, block.size, label.c_str(),
        *label.c_str() == '\0' ? "" : " ", reinterpret_cast<uintptr_t>(block.base), detail);
    for (const auto &[deed, stack] :
         {std::pair{"allocated", block.allocated_by}, std::pair{"freed", block.freed_by},
          std::pair{block.is_live ? "freed" : "freed again", culprit}}) {
        const size_t used = std::strlen(finding.data());
        if (stack != nullptr)
            (void)std::snprintf(finding.data() + used, finding.size() - used, "; %s in %s", deed,
                                core::site_of(stack).data());
    }
    core::log(CISTERN_LOG_ERROR, "%s", finding.data());
    note_fault();
    return finding;
}

void Guard::report(const Block &block, const char *fault, const char *detail,
                   const core::Stack *culprit) {
    const Finding finding = tell(block, fault, detail, culprit);
    const std::lock_guard lock{ledger_lock};
    if (findings_++ == 0) first_finding_ = finding;
}

// False if it has found damage. Throws Error.
bool Guard::check(const Block &block) {
    const Damage damage = marks_.find_damage(block);
    if (damage.bytes == 0) return true;
    std::array<char, 96> detail{};
    (void)std::snprintf(detail.data(), detail.size(),
                        ": %zu byte%s changed, the first at offset %td", damage.bytes,
                        damage.bytes == 1 ? "" : "s", damage.first_offset);
    const char *outside = damage.first_offset < 0 ? "underrun" : "overrun";
    report(block, block.is_live ? outside : "write after free", detail.data());
    return false;
}

cistern_status Guard::check_all(Ledger::IfClaimed if_claimed) {
    cistern_status status = CISTERN_OK;
    const auto check_one = [&](const Claim &block) {
        if (status != CISTERN_OK || !block->is_marked) return;
        status = touch([&] {
            // So that the damage is found once.
            if (!check(*block)) marks_.mark_guards(*block);
        });
    };
    visit_all(check_one, if_claimed);
    return status;
}

cistern_status Guard::take_findings() {
    const std::lock_guard lock{ledger_lock};
    const size_t count = std::exchange(findings_, 0);
    if (count == 0) return CISTERN_OK;
    if (count == 1) return core::fail(CISTERN_CORRUPTED, "%s", first_finding_.data());
    return core::fail(CISTERN_CORRUPTED, "%s; the log has %zu more", first_finding_.data(),
                      count - 1);
}

cistern_status Guard::give_back(void *thread, Claim block, Order order) {
    marks_.lift(*block);
    char *outer = block->outer();
    return ledger_.remove(std::move(block), [&] {
        return Layer::free(thread, core::find_own_range(&pool_, outer), outer, order);
    });
}

// A block that the pool will not take, as when it is pinned, waits another round.
void Guard::end_delays(void *thread, size_t keep_bytes) {
    ++enders_;
    for (size_t left = ledger_.delayed_blocks(); left != 0; --left) {
        Claim block = ledger_.claim_oldest_delayed(keep_bytes, keep_bytes != 0);
        if (block == nullptr) break;
        touch([&] { check(*block); });
        block->is_marked = false;
        give_back(thread, std::move(block), std::nullopt);
    }
    --enders_;
}

void Guard::destroy() {
    end_delays(nullptr, 0);
    // A fork may have lost the thread that was freeing one.
    visit_all([this](const Claim &block) { marks_.lift(*block); });
    core::Holding left;
    Layer::count(&left.blocks, &left.bytes);
    if (left.blocks != 0) Layer::reset();
    Layer::destroy();
}

// If the ledger has no room for it, the block is freed.
Guard::Claim Guard::enter(void *thread, const Block &block, Order order) {
    Claim entered = ledger_.add(block);
    if (entered != nullptr) return entered;
    const core::KeptMessage kept;
    Layer::free(thread, core::find_own_range(&pool_, block.outer()), block.outer(), order);
    return entered;
}

// Work may be pending on its memory, so it gets no guards.
cistern_status Guard::alloc_in_partition(void *partition, size_t size, size_t alignment,
                                         const cistern_range *range, void **ptr) {
    const auto take = [&] {
        return Layer::alloc_in_partition(partition, size, alignment, range, ptr);
    };
    cistern_status status = take();
    if (status == CISTERN_OUT_OF_MEMORY && ledger_.delayed_blocks() != 0) {
        end_delays(nullptr, 0);
        status = take();
    }
    CISTERN_TRY(status);
    Block block{static_cast<char *>(*ptr), size, alignment};
    block.is_captured = true;
    return enter(nullptr, block, std::nullopt) != nullptr ? CISTERN_OK : CISTERN_OUT_OF_MEMORY;
}

cistern_status Guard::alloc(void *thread, size_t size, size_t alignment, Order order, void **ptr) {
    Block wanted{nullptr, size, alignment};
    if (size < core::largest_request_bytes / 2) {
        wanted.lead_bytes = alignment > largest_lead_bytes ? 0 : std::max(alignment, guard_bytes_);
        wanted.trail_bytes = kit::align_up(size, pool_.least_alignment) - size + guard_bytes_;
    }
    void *outer = nullptr;
    const auto take = [&] {
        return Layer::alloc(thread, wanted.outer_bytes(), alignment, order, &outer);
    };
    // Debugging gives way before an allocation fails: first the delays, then this block's guards.
    cistern_status status = take();
    if (status == CISTERN_OUT_OF_MEMORY && ledger_.delayed_blocks() != 0) {
        end_delays(thread, 0);
        status = take();
    }
    if (status == CISTERN_OUT_OF_MEMORY) {
        wanted.lead_bytes = wanted.trail_bytes = 0;
        status = take();
        if (status == CISTERN_OK)
            core::log(CISTERN_LOG_WARNING, "%s: memory is short, so some blocks have no guards",
                      core::title_of(pool_).data());
    }
    if (status != CISTERN_OK) return status;
    if (writes()) check_guards_at_exit(pool_);

    wanted.base = static_cast<char *>(outer) + wanted.lead_bytes;
    wanted.is_captured = !settle(order);
    const Claim block = enter(thread, wanted, order);
    if (block == nullptr) return CISTERN_OUT_OF_MEMORY;
    if (!block->is_captured) touch([&] { marks_.mark_new(*block); });
    *ptr = block->base;
    return CISTERN_OK;
}

cistern_status Guard::free(void *thread, const cistern_range * /*range*/, void *ptr, Order order) {
    const bool is_settled = settle(order);
    Claim block = ledger_.claim_at(ptr);
    const core::Stack *stack = writes() ? core::current_stack() : nullptr;
    if (block == nullptr) {
        void *base = nullptr;
        size_t size = 0;
        if (writes() && ledger_.find_live(ptr, base, size) &&
            (block = ledger_.claim_live(base)) != nullptr)
            tell(*block, "free of the middle", "", stack);
        return CISTERN_UNKNOWN_POINTER;
    }
    if (block->is_live) {
        block->freed_by = stack;
        return retire(thread, std::move(block), order, is_settled);
    }
    report(*block, "second free", "", stack);
    return CISTERN_UNKNOWN_POINTER;
}

cistern_status Guard::retire(void *thread, Claim block, Order order, bool is_settled) {
    if (is_settled && !block->is_captured) {
        touch([&] {
            check(*block);
            if (block->is_recorded) return;
            ledger_.delay(*block);
            marks_.mark_freed(*block);
        });
    }
    if (block->is_live) return give_back(thread, std::move(block), order);
    block.reset();
    end_delays(thread, delay_bytes_);
    return CISTERN_OK;
}

cistern_status Guard::record(const cistern_range *range, void *ptr, void *stream) {
    const Claim block = ledger_.claim_live(ptr);
    if (block == nullptr) return CISTERN_UNKNOWN_POINTER;
    block->is_recorded = true;
    if (is_captured(stream)) block->is_captured = true;
    return Layer::record(range, block->outer(), stream);
}

cistern_status Guard::query(const cistern_range * /*range*/, const void *ptr, void **base,
                            size_t *size) {
    return ledger_.find_live(ptr, *base, *size) ? CISTERN_OK : CISTERN_UNKNOWN_POINTER;
}

void Guard::count(size_t *live_blocks, size_t *live_bytes) {
    const core::Holding live = ledger_.live();
    *live_blocks = live.blocks;
    *live_bytes = live.bytes;
}

cistern_status Guard::reset() {
    cistern_status status = CISTERN_OK;
    visit_all([&](Claim block) {
        if (status == CISTERN_OK && block->is_live)
            status = retire(nullptr, std::move(block), std::nullopt, settle(std::nullopt));
    });
    return status;
}

cistern_status Guard::trim(size_t keep_bytes) {
    if (pool_.accounting.held_bytes() > keep_bytes) end_delays(nullptr, 0);
    return Layer::trim(keep_bytes);
}

void Guard::walk(void (*visit)(const cistern_block_record *, void *), void *data) {
    ledger_.walk(visit, data);
    auto caller = std::pair{visit, data};
    Layer::walk(
        [](const cistern_block_record *record, void *theirs) {
            const auto [their_visit, their_data] = *static_cast<decltype(caller) *>(theirs);
            if (core::read_struct(record).is_kept_for_graph != 0) their_visit(record, their_data);
        },
        &caller);
}

int32_t Guard::keep_alignment(const cistern_range * /*range*/, void *ptr, size_t alignment) {
    ledger_.raise_alignment(ptr, alignment);
    return 1;
}

// Blocks at given addresses leave no room for guards.
cistern_status Guard::place(const cistern_block_record *const *blocks, size_t count) {
    end_delays(nullptr, 0);
    // A thread under pressure trims any pool, and may be about to free a block that it has taken.
    kit::wait_until([this] { return enders_ == 0; });
    CISTERN_TRY(Layer::place(blocks, count));
    const std::span all{blocks, count};
    const bool has_room = std::ranges::all_of(all, [this](const cistern_block_record *block) {
        return ledger_.add({static_cast<char *>(block->base), block->size, block->alignment}) !=
               nullptr;
    });
    if (has_room) return CISTERN_OK;
    const core::KeptMessage kept;
    for (const cistern_block_record *block : all) {
        if (Claim added = ledger_.claim_live(block->base)) {
            give_back(nullptr, std::move(added), std::nullopt);
        } else {
            Layer::free(nullptr, core::find_own_range(&pool_, block->base), block->base,
                        std::nullopt);
        }
    }
    return CISTERN_OUT_OF_MEMORY;
}

cistern_status Guard::place_together(const cistern_block_record *const * /*blocks*/,
                                     size_t /*count*/, uintptr_t * /*shift*/) {
    return core::fail_with(CISTERN_UNSUPPORTED, "blocks that touch would have no guards");
}

void Guard::labelled(const void *base, std::string_view label) {
    ledger_.set_label(base, label);
}

void Guard::refused(size_t /*size*/, size_t /*alignment*/, Order /*order*/) {
    core::fail(CISTERN_OUT_OF_MEMORY, "%s; each block's guards count too, unless debug=off",
               cistern_last_error());
}

void Guard::suspending() {
    check_all(Ledger::IfClaimed::wait);
}

// A suspend keeps the blocks alone.
void Guard::resumed() {
    visit_all([this](const Claim &block) {
        block->is_marked = false;
        if (!block->is_captured) touch([&] { marks_.mark_guards(*block); });
    });
}

void Guard::forked() {
    enders_ = 0;
    ledger_.forget_claims();
}

}  // namespace cistern::debug
