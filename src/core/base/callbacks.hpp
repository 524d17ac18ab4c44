// The program's callbacks of one type, for the whole process. They are called with no lock of the
// core's held, and may be added and removed meanwhile.
#pragma once

#include <atomic>
#include <utility>

#include "src/core/base/assembly.hpp"
#include "src/core/base/error.hpp"
#include "src/core/base/locks.hpp"

namespace cistern::core {

template <typename Callback>
class Callbacks {
public:
    static cistern_status add(Callback callback, void *user_data, const char *function) {
        if (callback == nullptr) return fail_null(function, "callback");
        assembly::start_runtime();
        return guarded([&] {
            const std::lock_guard lock{locks::tables};
            if (find_pair(callback, user_data) != nullptr) return;
            Entry *entry =
                find_oldest([](const Entry &old) { return old.is_removed && old.callers == 0; });
            if (entry == nullptr) {
                entry = new Entry;
                entry->next = entries_.exchange(entry);
            }
            entry->callback = callback;
            entry->user_data = user_data;
            entry->is_removed = false;
            entry->serial = ++last_serial_;
        });
    }

    static void remove(Callback callback, void *user_data) {
        std::unique_lock lock{locks::tables};
        Entry *entry = find_pair(callback, user_data);
        if (entry != nullptr) entry->is_removed = true;
        lock.unlock();
        // Whoever removed it first may be waiting for the callback that this thread is in.
        if (entry == nullptr && is_in_one()) return;
        kit::wait_until([&] { return !has_late_caller(callback, user_data); });
    }

    // Calls the oldest that is newer than serial, which becomes its. False if there is none.
    template <typename... Arguments>
    static bool call_next(uint64_t &serial, Arguments... arguments) {
        if (entries_ == nullptr) return false;
        std::unique_lock lock{locks::tables};
        Entry *next = find_oldest(
            [serial](const Entry &entry) { return !entry.is_removed && entry.serial > serial; });
        if (next == nullptr) return false;
        serial = next->serial;
        ++next->callers;
        const Callback callback = next->callback;
        void *user_data = next->user_data;
        lock.unlock();

        const Entry *outer = std::exchange(running_, next);
        callback(arguments..., user_data);
        running_ = outer;
        --next->callers;
        return true;
    }

    static bool empty() {
        if (entries_ == nullptr) return true;
        const std::lock_guard lock{locks::tables};
        return find_oldest([](const Entry &entry) { return !entry.is_removed; }) == nullptr;
    }

    static bool is_in_one() { return running_ != nullptr; }

    // In a forked child: the callbacks that other threads were in will never return.
    static void forget_running() {
        for (Entry *next = entries_; next != nullptr; next = next->next)
            next->callers = next == running_ ? 1 : 0;
    }

private:
    // Entries are reused and never freed, so a thread keeps its place while it holds no lock.
    struct Entry {
        Callback callback = nullptr;
        void *user_data = nullptr;
        bool is_removed = false;
        uint64_t serial = 0;
        std::atomic<size_t> callers{0};
        Entry *next = nullptr;
    };

    // The caller holds locks::tables.
    template <typename Matches>
    static Entry *find_oldest(Matches matches) {
        Entry *oldest = nullptr;
        for (Entry *next = entries_; next != nullptr; next = next->next) {
            if (matches(*next) && (oldest == nullptr || next->serial < oldest->serial))
                oldest = next;
        }
        return oldest;
    }

    static Entry *find_pair(Callback callback, void *user_data) {
        return find_oldest([&](const Entry &entry) {
            return !entry.is_removed && entry.callback == callback && entry.user_data == user_data;
        });
    }

    // Whether another thread is still in a call that began before the pair was removed.
    static bool has_late_caller(Callback callback, void *user_data) {
        const std::lock_guard lock{locks::tables};
        const Entry *late = find_oldest([&](const Entry &entry) {
            return entry.is_removed && entry.callback == callback && entry.user_data == user_data &&
                   entry.callers > (&entry == running_ ? 1U : 0U);
        });
        return late != nullptr;
    }

    // Written under locks::tables.
    static inline constinit std::atomic<Entry *> entries_{nullptr};
    static inline constinit uint64_t last_serial_ = 0;

    static inline constinit thread_local const Entry *running_ = nullptr;
};

}  // namespace cistern::core
