#include "src/core/open/open_pools.hpp"

#include <bitset>

#include "src/core/base/locks.hpp"
#include "src/core/base/log.hpp"
#include "src/core/block/call_sites.hpp"
#include "src/core/block/usage_report.hpp"

namespace cistern::core {
namespace {

constinit cistern_pool *open_pools = nullptr;  // newest first
constinit uint64_t last_serial = 0;
constinit std::bitset<thread_slot_count> used_slots{1};

// Oldest first, and never shorter than a few, so that a stale handle stays an error for long.
constexpr size_t least_closed_count = 16;
constinit cistern_pool *closed_pools = nullptr;
constinit size_t closed_count = 0;

uint32_t take_slot() {
    for (uint32_t slot = 1; slot < thread_slot_count; ++slot) {
        if (used_slots[slot]) continue;
        used_slots[slot] = true;
        return slot;
    }
    return 0;
}

cistern_pool **link_to(cistern_pool *&list, const cistern_pool *pool) {
    cistern_pool **link = &list;
    while (*link != pool) link = &(*link)->listing.next;
    return link;
}

void detach(cistern_pool &pool, ThreadState &thread) {
    void *&slot = thread.slots[pool.thread_slot];
    if (slot != nullptr) pool.threads.detach(pool.state, std::exchange(slot, nullptr));
}

// One whose device has been reset has given its name up.
cistern_pool *pool_named(const std::string &name) {
    cistern_pool *pool = name.empty() ? nullptr : open_pools;
    while (pool != nullptr && (pool->settings.name != name || was_reset(*pool->provider)))
        pool = pool->listing.next;
    return pool;
}

cistern_pool *share_named(const std::string &name, const std::string &canonical_spec) {
    cistern_pool *pool = pool_named(name);
    if (pool == nullptr) return nullptr;
    if (pool->settings.canonical_spec != canonical_spec) {
        throw Error{CISTERN_INVALID_ARGUMENT, "it conflicts with the open pool named " +
                                                  in_quotes(name) + ", which is " +
                                                  in_quotes(pool->settings.canonical_spec) +
                                                  "; use the same spec or another name"};
    }
    ++pool->listing.references;
    return pool;
}

// has_only_blocks is set if live blocks are all that is in the way.
cistern_status check_empty(cistern_pool &pool, bool &has_only_blocks) {
    CISTERN_TRY(pool.access.admit_close("cistern_pool_close"));
    if (const size_t captures = pool.brackets.unreleased; captures != 0) {
        return fail(CISTERN_BUSY,
                    "%s: cannot close the pool: it keeps memory for %zu %s; release %s first",
                    pool.provider->name.c_str(), captures,
                    captures == 1 ? "capture or partition" : "captures or partitions",
                    captures == 1 ? "it" : "them");
    }
    if (pool.mappings.regions.has_pins()) {
        return fail(CISTERN_BUSY,
                    "%s: cannot close the pool: some of its memory is pinned; unpin it first",
                    pool.provider->name.c_str());
    }
    CISTERN_TRY(pool.extensions.ask(&Extension::check_idle));
    size_t blocks = 0;
    size_t bytes = 0;
    pool.ops.count(pool.state, &blocks, &bytes);
    if (blocks == 0) return CISTERN_OK;
    has_only_blocks = true;
    fail(CISTERN_BUSY, "%s: cannot close the pool: %s live in %zu block%s; free or reset first",
         pool.provider->name.c_str(), kit::SizeText{bytes}.c_str(), blocks, blocks == 1 ? "" : "s");
    append_holders(pool);
    return CISTERN_BUSY;
}

void withdraw(cistern_pool &pool) {
    pool.set_mode(PoolMode::closed);
    for (ThreadState *thread = first_thread(); thread != nullptr; thread = thread->next) {
        detach(pool, *thread);
    }
    if (pool.thread_slot != 0) used_slots[pool.thread_slot] = false;
    *link_to(open_pools, &pool) = pool.listing.next;
}

// Changes the count by one, unless it is under the least.
bool count_reference(cistern_pool &pool, bool adds, size_t least) {
    std::atomic<size_t> &count = pool.listing.references;
    for (size_t seen = count; seen >= least;) {
        if (count.compare_exchange_weak(seen, adds ? seen + 1 : seen - 1)) return true;
    }
    return false;
}

cistern_status drop_reference(cistern_pool *pool, bool &has_only_blocks) {
    if (count_reference(*pool, false, 2)) return CISTERN_OK;
    bool inherited = false;
    {
        const std::lock_guard lock{locks::pools};
        CISTERN_TRY(check_open(pool, "cistern_pool_close"));
        if (--pool->listing.references != 0) return CISTERN_OK;
        if (const size_t taken = pool->extensions.keep_open(); taken != 0) {
            pool->listing.references = taken;
            return CISTERN_OK;
        }
        inherited = pool->mode == PoolMode::inherited;
        if (const cistern_status status =
                inherited ? CISTERN_OK : check_empty(*pool, has_only_blocks);
            status != CISTERN_OK) {
            pool->listing.references = 1;
            return status;
        }
        withdraw(*pool);
    }
    // An inherited pool keeps its pages, and so its ranges, which must go on naming a closed pool.
    if (inherited) return CISTERN_OK;
    kit::wait_until([pool] { return pool->listing.visitors == 0; });
    wait_for_queries();
    destroy_state(*pool);
    if (pool->accounting.held_bytes() != 0) {
        log(CISTERN_LOG_WARNING, "%s: the closed pool could not give back %s",
            pool->provider->name.c_str(), kit::SizeText{pool->accounting.held_bytes()}.c_str());
    }
    // A query may have found one of its ranges just now, and must not see the object reissued.
    wait_for_queries();
    RecyclePool{}(pool);
    return CISTERN_OK;
}

}  // namespace

BlankPool blank_pool() {
    const std::lock_guard lock{locks::pools};
    if (closed_count <= least_closed_count) return BlankPool{new cistern_pool};
    --closed_count;
    cistern_pool *pool = std::exchange(closed_pools, closed_pools->listing.next);
    pool->checks_allocs = pool->announces_frees = false;
    pool->access.set_suspended(false);
    return BlankPool{pool};
}

void RecyclePool::operator()(cistern_pool *pool) const {
    pool->mappings.forget_all();
    pool->provider.reset();
    const std::lock_guard lock{locks::pools};
    pool->listing.next = nullptr;
    *link_to(closed_pools, nullptr) = pool;
    ++closed_count;
}

cistern_pool *publish(BlankPool pool) {
    const auto destroy = [](cistern_pool *loser) { destroy_state(*loser); };
    std::unique_ptr<cistern_pool, decltype(destroy)> unless_published{pool.get()};
    const std::lock_guard lock{locks::pools};
    if (cistern_pool *first = share_named(pool->settings.name, pool->settings.canonical_spec))
        return first;
    pool->thread_slot = is_present(pool->threads) ? take_slot() : 0;
    pool->has_inline_caches = pool->ops.create == assembly::default_pool.pool->create;
    pool->listing.references = 1;
    pool->listing.serial = ++last_serial;
    pool->listing.next = std::exchange(open_pools, unless_published.release());
    pool->set_mode(PoolMode::open);
    return pool.release();
}

cistern_pool *find_named(const std::string &name, const std::string &canonical_spec) {
    const std::lock_guard lock{locks::pools};
    return share_named(name, canonical_spec);
}

Choices choices_of(const std::string &name) {
    const std::lock_guard lock{locks::pools};
    const cistern_pool *pool = pool_named(name);
    if (pool == nullptr) return {};
    const Spec &spec = pool->provider.all().front()->recipe.spec;
    return {spec.provider, spec.device, option_text(&pool->settings.options, "backing")};
}

bool visit_open_pools(const std::function<bool(cistern_pool &)> &visit) {
    std::unique_lock lock{locks::pools};
    for (cistern_pool *pool = open_pools; pool != nullptr;) {
        if (pool->mode == PoolMode::inherited) {
            pool = pool->listing.next;
            continue;
        }
        ++pool->listing.visitors;
        lock.unlock();
        const bool is_done = visit(*pool);
        lock.lock();
        // One that has closed meanwhile has left the list.
        cistern_pool *next = pool->mode == PoolMode::closed ? open_pools : pool->listing.next;
        while (next != nullptr && next->listing.serial >= pool->listing.serial)
            next = next->listing.next;
        --std::exchange(pool, next)->listing.visitors;
        if (is_done) return true;
    }
    return false;
}

void detach_thread(ThreadState &thread) {
    const std::lock_guard lock{locks::pools};
    for (cistern_pool *pool = open_pools; pool != nullptr; pool = pool->listing.next)
        detach(*pool, thread);
}

void pause_pools() {
    for (cistern_pool *pool = open_pools; pool != nullptr; pool = pool->listing.next) {
        if (is_present(pool->quiesce)) pool->quiesce.pause(pool->state);
    }
}

void resume_pools() {
    for (cistern_pool *pool = open_pools; pool != nullptr; pool = pool->listing.next) {
        if (is_present(pool->quiesce)) pool->quiesce.resume(pool->state);
    }
}

void mark_inherited_pools() {
    for (cistern_pool *pool = open_pools; pool != nullptr; pool = pool->listing.next) {
        pool->listing.visitors = 0;
        pool->extensions.tell(&Extension::forked);
        pool->access.forget_other_threads();
        if (pool->provider->inherited || pool->access.is_taken())
            pool->set_mode(PoolMode::inherited);
    }
}

}  // namespace cistern::core

using namespace cistern::core;

cistern_status cistern_pool_retain(cistern_pool *pool) {
    if (pool == nullptr) return fail_null(__func__, "pool");
    if (count_reference(*pool, true, 1)) return CISTERN_OK;
    const std::lock_guard lock{locks::pools};
    CISTERN_TRY(check_open(pool, __func__));
    ++pool->listing.references;
    return CISTERN_OK;
}

cistern_status cistern_pool_close(cistern_pool *pool) {
    if (pool == nullptr) return CISTERN_OK;
    bool has_only_blocks = false;
    const cistern_status status = drop_reference(pool, has_only_blocks);
    // A program that resets the device counts on that to free its blocks.
    if (!has_only_blocks) return status;
    if (!notice_reset(*pool)) {
        if (const auto *sites = pool->extensions.find<CallSites>()) sites->append_holders();
        return status;
    }
    CISTERN_TRY(cistern_pool_reset(pool));
    return drop_reference(pool, has_only_blocks);
}
