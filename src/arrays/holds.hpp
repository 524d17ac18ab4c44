// A count that keeps a pool open as references do, with no atomic step: each thread has a part of
// it. When the last reference goes, the parts are summed, and from then on each hold is a
// reference.
#pragma once

#include "src/core/pool/pool.hpp"

namespace cistern::arrays {

class Holds {
public:
    explicit Holds(cistern_pool &pool);

    // Either a later count() sees this, or the caller sees what was done to the pool before that.
    void add() {
        if (!try_to_change(true)) [[unlikely]]
            retain();
    }

    // The pool may be gone afterwards, and this with it.
    void remove() {
        if (!try_to_change(false)) [[unlikely]]
            close();
    }

    // Holds that come and go meanwhile may be counted too.
    [[nodiscard]] size_t count() const;

    // As Extension::keep_open.
    size_t become_references();

private:
    bool try_to_change(bool adds) {
        const core::QueryScope scope;
        if (are_references_) [[unlikely]]
            return false;
        if (scope.thread() == nullptr || pool_.thread_slot == 0) [[unlikely]] {
            adds ? ++shared_part_ : --shared_part_;
        } else {
            auto &parts = adds ? scope.thread()->added_holds : scope.thread()->removed_holds;
            const std::atomic_ref part{parts[pool_.thread_slot]};
            part.store(part.load(std::memory_order_relaxed) + 1, std::memory_order_release);
        }
        return true;
    }

    [[nodiscard]] size_t sum(bool with_references) const;
    void retain();
    void close();

    cistern_pool &pool_;
    std::atomic<bool> are_references_{false};
    // These may wrap.
    std::atomic<size_t> shared_part_{0};
    std::atomic<size_t> change_as_references_{0};
};

}  // namespace cistern::arrays
