#include "src/core/base/threads.hpp"

#include <cistern/plugin/kit.hpp>

#include "src/platform/memory.hpp"
#include "src/platform/process.hpp"

namespace cistern::core {
namespace {

constinit std::atomic<ThreadState *> threads{nullptr};
constinit std::atomic<int> stateless_queries{0};
constinit std::atomic<bool> started{false};
void (*exit_hook)(ThreadState &) = nullptr;

// Once its exit hook has run, a thread has no way to give a new state back.
constinit thread_local bool stateless = false;

void release(ThreadState &thread) {
    exit_hook(thread);
    thread.in_use = false;
}

void on_thread_exit(void *thread) {
    stateless = true;
    uintptr_t key = support::thread_key();
    thread_table.keys[ThreadTable::place_of(key)].compare_exchange_strong(key, 0);
    current_thread = nullptr;
    release(*static_cast<ThreadState *>(thread));
}

// A signal handler must not find the key before the state.
void add_to_table(ThreadState &thread) {
    constexpr uintptr_t being_filled = 1;
    const size_t place = ThreadTable::place_of(support::thread_key());
    uintptr_t none = 0;
    if (!thread_table.keys[place].compare_exchange_strong(none, being_filled)) return;
    thread_table.states[place] = &thread;
    thread_table.keys[place] = support::thread_key();
}

ThreadState *unused_state() {
    for (ThreadState *thread = threads; thread != nullptr; thread = thread->next) {
        if (!thread->in_use && !thread->in_use.exchange(true)) return thread;
    }
    void *pages = platform::map_pages(sizeof(ThreadState));
    if (pages == nullptr) return nullptr;
    // Not value-initialised: the slots are zero already, and most are never touched.
    auto *thread = new (pages) ThreadState;
    thread->in_use = true;
    thread->next = threads;
    while (!threads.compare_exchange_weak(thread->next, thread)) {
    }
    return thread;
}

}  // namespace

void start_threads(void (*on_exit)(ThreadState &)) {
    exit_hook = on_exit;
    can_fence_threads = platform::enable_fence_threads();
    started = platform::on_thread_exit(on_thread_exit);
}

ThreadState *claim_thread() {
    if (current_thread != nullptr || stateless || !started) return current_thread;
    ThreadState *thread = unused_state();
    if (thread == nullptr) return nullptr;
    if (!platform::watch_thread(thread)) {
        thread->in_use = false;
        return nullptr;
    }
    current_thread = thread;
    add_to_table(*thread);
    return thread;
}

ThreadState *first_thread() {
    return threads;
}

void forget_other_threads() {
    stateless_queries = 0;
    for (std::atomic<uintptr_t> &key : thread_table.keys) {
        if (key != 0 && key != support::thread_key()) key = 0;
    }
    for (ThreadState *thread = threads; thread != nullptr; thread = thread->next) {
        if (thread == current_thread || !thread->in_use) continue;
        thread->queries = 0;
        release(*thread);
    }
}

void wait_for_queries() {
    if (can_fence_threads) platform::fence_threads();
    // A write, so that it is a full fence on this thread too.
    kit::wait_until([] { return stateless_queries.fetch_add(0) == 0; });
    for (const ThreadState *thread = threads; thread != nullptr; thread = thread->next) {
        const uint64_t seen = thread->queries;
        if (seen % 2 != 0) kit::wait_until([&] { return thread->queries != seen; });
    }
}

void QueryScope::count_stateless(int change) {
    stateless_queries += change;
}

}  // namespace cistern::core
