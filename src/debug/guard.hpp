// The layer of a pool with debug=on, and of a host pool under a memory checker: each block lies
// between guards, and a freed one is poisoned and kept from reuse for a while.
#pragma once

#include "src/core/pool/layer.hpp"
#include "src/debug/extension.hpp"
#include "src/debug/marks.hpp"

namespace cistern::debug {

class Guard final : public core::Layer {
public:
    static constexpr core::ExtensionType &type = extension;

    Guard(cistern_pool &pool, bool writes);

    [[nodiscard]] bool writes() const { return marks_.writes(); }
    // Checks every block, and logs what it finds.
    cistern_status check_all(Ledger::IfClaimed if_claimed);
    // CISTERN_CORRUPTED, with the first of them, if there were findings since the last call.
    cistern_status take_findings();

    void destroy() override;
    cistern_status alloc(void *thread, size_t size, size_t alignment, core::Order order,
                         void **ptr) override;
    cistern_status free(void *thread, const cistern_range *range, void *ptr,
                        core::Order order) override;
    cistern_status alloc_in_partition(void *partition, size_t size, size_t alignment,
                                      const cistern_range *range, void **ptr) override;
    cistern_status record(const cistern_range *range, void *ptr, void *stream) override;
    cistern_status query(const cistern_range *range, const void *ptr, void **base,
                         size_t *size) override;
    void count(size_t *live_blocks, size_t *live_bytes) override;
    size_t peak_bytes() override { return ledger_.peak_bytes(); }
    void restart_peak() override { ledger_.restart_peak(); }
    // The old block is to be checked and poisoned.
    cistern_status resize(void * /*thread*/, const cistern_range * /*range*/, void ** /*ptr*/,
                          const cistern_resize * /*request*/) override {
        return CISTERN_UNSUPPORTED;
    }
    cistern_status reset() override;
    cistern_status trim(size_t keep_bytes) override;
    void walk(void (*visit)(const cistern_block_record *, void *), void *data) override;
    int32_t keep_alignment(const cistern_range *range, void *ptr, size_t alignment) override;
    cistern_status place(const cistern_block_record *const *blocks, size_t count) override;
    cistern_status place_together(const cistern_block_record *const *blocks, size_t count,
                                  uintptr_t *shift) override;

    void labelled(const void *base, std::string_view label) override;
    void refused(size_t size, size_t alignment, core::Order order) override;
    void suspending() override;
    void resumed() override;
    void forked() override;

private:
    using Claim = Ledger::Claim;

    template <typename Step>
    cistern_status touch(Step step);
    template <typename Visit>
    void visit_all(Visit visit, Ledger::IfClaimed if_claimed = Ledger::IfClaimed::wait);
    [[nodiscard]] bool is_captured(core::Order order) const;
    [[nodiscard]] bool settle(core::Order order) const;
    using Finding = std::array<char, 960>;
    Finding tell(const Block &block, const char *fault, const char *detail,
                 const core::Stack *culprit);
    // The next cistern_pool_verify fails too.
    void report(const Block &block, const char *fault, const char *detail,
                const core::Stack *culprit = nullptr);
    bool check(const Block &block);
    Claim enter(void *thread, const Block &block, core::Order order);
    cistern_status retire(void *thread, Claim block, core::Order order, bool is_settled);
    cistern_status give_back(void *thread, Claim block, core::Order order);
    void end_delays(void *thread, size_t keep_bytes);

    Ledger ledger_;
    const Marks marks_;
    const size_t guard_bytes_;
    const size_t delay_bytes_;
    std::atomic<size_t> enders_{0};  // the threads that are in end_delays

    // Guarded by ledger_lock.
    size_t findings_ = 0;
    Finding first_finding_{};
};

}  // namespace cistern::debug
