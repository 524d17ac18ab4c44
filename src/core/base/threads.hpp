// What the core keeps for each thread: its state in each pool, and whether it is in a query.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "src/platform/process.hpp"
#include "src/support/immovable.hpp"
#include "src/support/thread_key.hpp"

namespace cistern::core {

// Slot 0 is always null. Pools that keep nothing per thread use it, as do any beyond the last.
inline constexpr size_t thread_slot_count = 4000;

// Reused by a later thread and never freed, so the list of them is walked without a lock.
struct ThreadState {
    std::atomic<uint64_t> queries;  // odd inside a query
    std::atomic<bool> in_use;
    ThreadState *next;
    std::array<void *, thread_slot_count> slots;
    // On the pools that have had each slot. They only rise: see Holds.
    std::array<size_t, thread_slot_count> added_holds;
    std::array<size_t, thread_slot_count> removed_holds;
};

inline constinit thread_local ThreadState *current_thread = nullptr;

// A library that can be opened at run time pays a call for each look at thread-local storage. So a
// thread also puts its state here, unless another that hashes alike was first.
struct ThreadTable {
    static constexpr unsigned bits = 11;

    static size_t place_of(uintptr_t key) {
        constexpr uint32_t golden_ratio = 0x9e3779b1;
        return static_cast<uint32_t>(key) * golden_ratio >> (32 - bits);
    }

    std::array<std::atomic<uintptr_t>, size_t{1} << bits> keys;  // the owner's; 0 if it is free
    std::array<std::atomic<ThreadState *>, size_t{1} << bits> states;
};

inline constinit ThreadTable thread_table{};

// False if this thread is not in the table.
inline bool find_in_table(ThreadState *&thread) {
    const uintptr_t key = support::thread_key();
    const size_t place = ThreadTable::place_of(key);
    thread = thread_table.states[place].load(std::memory_order_relaxed);
    return thread_table.keys[place].load(std::memory_order_relaxed) == key;
}

// Whether platform::fence_threads works. Set before any thread has a state.
inline constinit bool can_fence_threads = false;

// on_exit is called on each exiting thread that has a state, and must clear its slots.
void start_threads(void (*on_exit)(ThreadState &));

// This thread's state, made without a lock if need be. Null if it cannot have one.
ThreadState *claim_thread();

ThreadState *first_thread();

// In a forked child: treats every other thread as if it had exited.
void forget_other_threads();

void wait_for_queries();

// Bookkeeping that is reached between these two is not freed until the second.
inline uint64_t enter_query(ThreadState &thread) {
    // A signal handler may query inside a query, and must then leave the count odd.
    const uint64_t before = thread.queries.load(std::memory_order_relaxed);
    if (can_fence_threads) [[likely]] {
        thread.queries.store(before | 1, std::memory_order_release);
        std::atomic_signal_fence(std::memory_order_seq_cst);
    } else {
        thread.queries.exchange(before | 1);
    }
    return before % 2 == 0 ? before + 2 : before;
}

inline void leave_query(ThreadState &thread, uint64_t entered) {
    thread.queries.store(entered, std::memory_order_release);
}

// The same on any thread, whether it has a state or not.
class QueryScope : support::Immovable {
public:
    QueryScope() {
        if (!find_in_table(thread_) && (thread_ = claim_thread()) == nullptr) [[unlikely]] {
            count_stateless(1);
        } else {
            entered_ = enter_query(*thread_);
        }
    }

    ~QueryScope() {
        if (thread_ == nullptr) [[unlikely]] {
            count_stateless(-1);
        } else {
            leave_query(*thread_, entered_);
        }
    }

    // Null if the thread has none.
    [[nodiscard]] ThreadState *thread() const { return thread_; }

private:
    static void count_stateless(int change);

    ThreadState *thread_ = nullptr;
    uint64_t entered_ = 0;
};

}  // namespace cistern::core
