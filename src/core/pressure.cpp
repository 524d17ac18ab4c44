#include "src/core/pressure.hpp"

#include <cistern/pressure.h>

#include "src/core/locks.hpp"
#include "src/core/open_pools.hpp"
#include "src/core/runtime.hpp"

namespace cistern::core {
namespace {

// Entries are reused and never freed, so a thread keeps its place while it holds no lock.
struct Subscriber {
    cistern_pressure_callback callback = nullptr;
    void *user_data = nullptr;
    bool is_removed = false;
    uint64_t serial = 0;
    std::atomic<size_t> callers{0};
    Subscriber *next = nullptr;
};

// Guarded by locks::tables.
constinit Subscriber *subscribers = nullptr;
constinit uint64_t last_serial = 0;

constinit thread_local const Subscriber *running = nullptr;
constinit thread_local bool falls_back = false;
constinit thread_local unsigned provider_calls = 0;

// The caller holds locks::tables.
template <typename Matches>
Subscriber *find_oldest(Matches matches) {
    Subscriber *oldest = nullptr;
    for (Subscriber *next = subscribers; next != nullptr; next = next->next) {
        if (matches(*next) && (oldest == nullptr || next->serial < oldest->serial)) oldest = next;
    }
    return oldest;
}

Subscriber *find_pair(cistern_pressure_callback callback, void *user_data) {
    return find_oldest([&](const Subscriber &entry) {
        return !entry.is_removed && entry.callback == callback && entry.user_data == user_data;
    });
}

// Whether another thread is still in a call that began before the pair was removed.
bool has_late_caller(cistern_pressure_callback callback, void *user_data) {
    const std::lock_guard lock{locks::tables};
    const Subscriber *late = find_oldest([&](const Subscriber &entry) {
        return entry.is_removed && entry.callback == callback && entry.user_data == user_data &&
               entry.callers > (&entry == running ? 1U : 0U);
    });
    return late != nullptr;
}

// Calls the oldest subscriber that is newer than serial, which becomes its. False if there is none.
bool call_next(uint64_t &serial, cistern_pool &pool, size_t size) {
    std::unique_lock lock{locks::tables};
    Subscriber *next = find_oldest(
        [serial](const Subscriber &entry) { return !entry.is_removed && entry.serial > serial; });
    if (next == nullptr) return false;
    serial = next->serial;
    ++next->callers;
    const cistern_pressure_callback callback = next->callback;
    void *user_data = next->user_data;
    lock.unlock();

    running = next;
    callback(&pool, size, user_data);
    running = nullptr;
    --next->callers;
    return true;
}

bool draws_on_host(const cistern_provider_info &info) {
    return info.kind <= CISTERN_MEMORY_PINNED || (info.flags & CISTERN_PROVIDER_INTEGRATED) != 0;
}

// Whether what one gives back, the other can have.
bool share_memory(const cistern_provider &one, const cistern_provider &other) {
    if (draws_on_host(one.info) || draws_on_host(other.info))
        return draws_on_host(one.info) && draws_on_host(other.info);
    const bool has_same_driver = one.scope != nullptr && one.scope == other.scope;
    return one.info.device == other.info.device &&
           (has_same_driver || one.plugin_name == other.plugin_name);
}

}  // namespace

cistern_status alloc_under_pressure(cistern_pool &pool, size_t size, size_t alignment,
                                    std::optional<void *> stream, void **ptr) {
    cistern_status status = CISTERN_OUT_OF_MEMORY;
    const auto retry = [&] {
        status =
            stream ? pool.streams.alloc(pool.state, thread_in(pool), size, alignment, *stream, ptr)
                   : pool.ops.alloc(pool.state, thread_in(pool), size, alignment, ptr);
        return status != CISTERN_OUT_OF_MEMORY;
    };
    const cistern_provider &provider = *pool.provider;
    const auto trim_and_retry = [&](cistern_pool &other) {
        if (&other == &pool || other.held_bytes == 0 || other.ops.trim == nullptr ||
            !share_memory(provider, *other.provider))
            return false;
        other.ops.trim(other.state, 0);
        return retry();
    };
    const auto retry_after_siblings = [&] {
        // Nothing that another pool does makes room under this one's limit.
        const size_t least_bytes = std::max(size, provider.info.granularity_bytes);
        return least_bytes <= pool.limit_bytes - pool.held_bytes &&
               visit_open_pools(trim_and_retry);
    };
    const bool exceeds_total = provider.info.kind != CISTERN_MEMORY_MANAGED &&
                               provider.info.total_bytes != 0 && size > provider.info.total_bytes;
    if (size <= pool.limit_bytes && !exceeds_total && provider_calls == 0) {
        if (retry_after_siblings()) return status;
        for (uint64_t serial = 0; running == nullptr && call_next(serial, pool, size);) {
            // What the callback freed may be lying idle in a sibling.
            if (retry() || retry_after_siblings()) return status;
        }
    }
    if (!is_present(provider.fallback)) return status;
    const bool before = std::exchange(falls_back, true);
    retry();
    falls_back = before;
    return status;
}

ProviderCall::ProviderCall() {
    ++provider_calls;
}

ProviderCall::~ProviderCall() {
    --provider_calls;
}

bool may_fall_back() {
    return falls_back;
}

void forget_running_callbacks() {
    for (Subscriber *next = subscribers; next != nullptr; next = next->next)
        next->callers = next == running ? 1 : 0;
}

}  // namespace cistern::core

using namespace cistern::core;

cistern_status cistern_pressure_add_callback(cistern_pressure_callback callback, void *user_data) {
    if (callback == nullptr) return fail_null(__func__, "callback");
    start_runtime();
    return guarded([&] {
        const std::lock_guard lock{locks::tables};
        if (find_pair(callback, user_data) != nullptr) return;
        Subscriber *entry =
            find_oldest([](const Subscriber &old) { return old.is_removed && old.callers == 0; });
        if (entry == nullptr) {
            entry = new Subscriber;
            entry->next = std::exchange(subscribers, entry);
        }
        entry->callback = callback;
        entry->user_data = user_data;
        entry->is_removed = false;
        entry->serial = ++last_serial;
    });
}

void cistern_pressure_remove_callback(cistern_pressure_callback callback, void *user_data) {
    std::unique_lock lock{locks::tables};
    Subscriber *entry = find_pair(callback, user_data);
    if (entry != nullptr) entry->is_removed = true;
    lock.unlock();
    // Whoever removed it first may be waiting for the callback that this thread is in.
    if (entry == nullptr && running != nullptr) return;
    cistern::kit::wait_until([&] { return !has_late_caller(callback, user_data); });
}
