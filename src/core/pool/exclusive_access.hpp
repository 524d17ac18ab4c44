// Whether a pool is suspended, and which thread has it to itself for an operation on all its
// blocks.
#pragma once

#include <cistern/pool.h>

#include <atomic>
#include <memory>

#include "src/core/base/error.hpp"
#include "src/platform/process.hpp"
#include "src/support/thread_key.hpp"

namespace cistern::core {

// What becomes of other threads' calls while a pool is taken or suspended.
enum class Callers { fail, wait, as_before };

class ExclusiveAccess {
public:
    // Keeps operations off while blocks are added and filled.
    class Filling : support::Immovable {
    public:
        explicit Filling(ExclusiveAccess &access);  // throws Error
        ~Filling() { --access_.fillers_; }

    private:
        ExclusiveAccess &access_;
    };

    // Counts a transfer that is under way.
    struct EndUse {
        void operator()(ExclusiveAccess *access) const { --access->uses_; }
    };
    using Use = std::unique_ptr<ExclusiveAccess, EndUse>;
    Use use() {
        ++uses_;
        return Use{this};
    }

    // For this thread. False if it is taken, or blocks are being filled.
    bool take(Callers callers);
    void give_back();
    // Only its owner may.
    void set_suspended(bool is_suspended) { is_suspended_ = is_suspended; }
    void count_migration() { ++migrations_; }

    [[nodiscard]] bool is_taken() const { return owner_ != 0; }
    [[nodiscard]] bool is_suspended() const { return is_suspended_; }

    // These are CISTERN_OK, or else CISTERN_BUSY with the reason.
    [[nodiscard]] cistern_status admit_alloc(const char *function) const;
    [[nodiscard]] cistern_status admit_access(const char *function) const;
    [[nodiscard]] cistern_status admit_close(const char *function) const;
    // It waits for another thread's operation, unless this thread is in one of its own.
    [[nodiscard]] cistern_status admit_free(const char *function) const;
    [[nodiscard]] cistern_status admit_reset(const char *function) const;
    // As admit_free, but CISTERN_UNKNOWN_POINTER once it has waited for a migration: the address
    // may be another block's by then.
    [[nodiscard]] cistern_status admit_free_of(const void *ptr, const char *function) const;

    // For a pool's call to its provider. One that set out before an operation began is either
    // waited for or refused, so the operation sees the pool's memory stand still. Calls inside one
    // that has passed are let through.
    template <typename Call>
    cistern_status pass(Call call) {
        if (is_passing()) return call();
        ++calls_;
        const Passage passage{this, passing_};
        passing_ = &passage;
        const cistern_status status = is_taken_by_another() ? turn_back() : call();
        passing_ = passage.outer;
        --calls_;
        return status;
    }

    // Whether a call failed since pass refused it. A free, a trim or a reset then waits for the
    // operation and goes again, as if it had come a moment later.
    static bool was_turned_back(cistern_status status);

    // Whether a call failed for a pool whose callers wait. If so this has waited, and the call goes
    // again. The caller holds no lock and no Use.
    static bool has_awaited_turn(cistern_status status);

    template <typename Call>
    static cistern_status in_turn(Call call) {
        for (;;) {
            const cistern_status status = call();
            if (status != CISTERN_BUSY || !has_awaited_turn(status)) return status;
        }
    }

    // In a forked child.
    void forget_other_threads() {
        calls_ = fillers_ = uses_ = 0;
        do_callers_wait_ = false;
    }

private:
    struct Passage {
        const ExclusiveAccess *access;
        const Passage *outer;
    };

    [[nodiscard]] bool is_passing() const {
        const Passage *passage = passing_;
        while (passage != nullptr && passage->access != this) passage = passage->outer;
        return passage != nullptr;
    }
    [[nodiscard]] bool is_anothers() const { return !is_passing() && is_taken_by_another(); }
    [[nodiscard]] bool is_taken_by_another() const {
        const uintptr_t owner = owner_;
        return owner != 0 && owner != support::thread_key();
    }
    [[nodiscard]] cistern_status turn_back() const;
    [[nodiscard]] cistern_status refuse(const char *function) const;

    static inline constinit thread_local const Passage *passing_ = nullptr;

    std::atomic<uintptr_t> owner_{0};
    std::atomic<bool> is_suspended_{false};
    std::atomic<bool> do_callers_wait_{false};
    std::atomic<size_t> uses_{0};
    std::atomic<size_t> calls_{0};
    std::atomic<size_t> fillers_{0};
    std::atomic<size_t> migrations_{0};
};

}  // namespace cistern::core
