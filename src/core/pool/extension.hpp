// The one way in which a capability joins the core: it declares an ExtensionType, which src/library
// lists, and keeps an Extension in each pool that it has to do with.
#pragma once

#include <cistern/block.h>

#include <algorithm>
#include <functional>

#include "src/core/base/assembly.hpp"
#include "src/core/base/locks.hpp"
#include "src/core/pool/block_filter.hpp"
#include "src/core/provider/provider.hpp"

namespace cistern::core {

// Where an extension's lock stands among the core's, by what its holder may go on to do.
enum class LockRank : uint8_t {
    outer,     // call anything but a pool
    logging,   // log, and take bookkeeping memory
    in_query,  // take bookkeeping memory; a query may wait for it
};

// Any part may be left out. The functions for an opening pool throw Error.
struct ExtensionType {
    std::span<const cistern_option> keys{};  // that every pool takes
    // Whoever opens a named pool first decides these keys, and a later spec may differ in them.
    bool has_first_openers_keys = false;
    // Before anything is opened. It may refuse them, or add defaults.
    void (*read_settings)(const cistern_provider &provider, Settings &settings) = nullptr;
    // The pool has its state, and is not open yet. This is the time for a Layer.
    void (*open)(cistern_pool &pool) = nullptr;

    kit::Lock *lock = nullptr;
    LockRank lock_rank = LockRank::outer;

    // They are called even if no pool is open, since one may have been closing. None may use
    // malloc, and the first two run with every lock held.
    void (*before_fork)() = nullptr;
    void (*after_fork_in_parent)() = nullptr;
    void (*after_fork_in_child)() = nullptr;

    size_t index = 0;  // in assembly::extensions, once the runtime has started
};

// Calls visit on every lock but locks::pools, in the order in which they may be taken.
template <typename Visit>
void visit_inner_locks(Visit visit) {
    const auto visit_from = [&](LockRank rank, std::initializer_list<kit::Lock *> then) {
        for (const ExtensionType *type : assembly::extensions) {
            if (type->lock != nullptr && type->lock_rank == rank) visit(*type->lock);
        }
        for (kit::Lock *lock : then) visit(*lock);
    };
    visit_from(LockRank::outer, {&locks::labels, &locks::regions, &locks::tables, &locks::loader});
    visit_from(LockRank::logging, {&locks::log, &locks::address_map});
    visit_from(LockRank::in_query, {&locks::bookkeeping});
}

// What a capability keeps for one pool, and how it hears from that pool. A subclass has a static
// member `type`. A question is answered with CISTERN_OK, or else a refusal and its reason.
class Extension : support::Immovable {
public:
    Extension() = default;
    virtual ~Extension() = default;

    // The pool is closing, and its memory goes next.
    virtual void end() { delete this; }

    // These two stand around a free or a reset, which may be refused, and give its status. A free
    // is sure to be heard of only if its block is in the pool's filter. ptr may be no block's
    // start.
    using Release = std::function<cistern_status()>;
    virtual cistern_status freeing(const void * /*ptr*/, const Release &release) {
        return release();
    }
    virtual cistern_status resetting(const Release &release) { return release(); }
    // Before such a block's free on a stream, in a pool whose provider has no streams.
    virtual cistern_status await(const cistern_block_info & /*block*/, void * /*stream*/) {
        return CISTERN_OK;
    }

    // A realloc is about to free the old block for the new one, which gets what was attached.
    virtual cistern_status pass_on(const cistern_block_info & /*old*/, void * /*fresh*/) {
        return CISTERN_OK;
    }
    // Whether what it has attached to the block can follow a realloc only by way of a free. It is
    // asked if the block is in the pool's filter. If none says so, they all stand around the pool's
    // resize, which sets *ptr.
    virtual bool needs_free(const void * /*base*/) { return false; }
    virtual cistern_status resizing(void *const * /*ptr*/, const Release &resize) {
        return resize();
    }
    virtual void labelled(const void * /*base*/, std::string_view /*label*/) {}
    // The allocation has failed for good.
    virtual void refused(size_t /*size*/, size_t /*alignment*/, Order /*order*/) {}

    // As cistern_record_stream for an imported block, and cistern_stream_release.
    virtual cistern_status record_on_import(const void * /*block*/, void * /*stream*/) {
        return CISTERN_OK;
    }
    virtual cistern_status release_stream(void * /*stream*/) { return CISTERN_OK; }

    // Before a page or segment goes. The pool may be locked.
    virtual void unmapping(uintptr_t /*base*/, size_t /*size*/) {}

    // Lets go of what it merely caches. False if that was nothing.
    virtual bool drop_cached() { return false; }

    // The last reference is going, under locks::pools. How many it takes, to close later.
    virtual size_t keep_open() { return 0; }

    // Before a close, a migration, a change of device and a save.
    virtual cistern_status check_idle() { return CISTERN_OK; }
    virtual cistern_status check_movable() { return CISTERN_OK; }
    virtual cistern_status prepare_device_change() { return CISTERN_OK; }
    virtual cistern_status prepare_save() { return CISTERN_OK; }

    // Before a save or a restore, which must not pass over what the program has labelled.
    virtual cistern_status check_labels() { return CISTERN_OK; }
    // Sets *used_bytes if it knows how much of a block is in use.
    virtual void measure(const void * /*base*/, std::optional<size_t> * /*used_bytes*/) {}
    // The block has been filled from a checkpoint.
    virtual void restored(const void * /*base*/) {}

    // Before all pages go or change. If they may, it lets nobody start to use them until
    // settle_pages, which also follows a refusal. Unless the pages are going by then, all is as it
    // was before.
    virtual cistern_status claim_pages() { return CISTERN_OK; }
    virtual void settle_pages(bool /*are_going*/) {}

    // The caller has exclusive access.
    virtual void suspending() {}
    virtual void suspended() {}
    virtual void resumed() {}

    // In a forked child, which has no other thread.
    virtual void forked() {}
};

// Those of one pool. Any thread may call, but for end.
class Extensions {
public:
    static constexpr size_t most_types = 12;

    template <typename Own>
    [[nodiscard]] Own *find() const {
        return static_cast<Own *>(all_[Own::type.index].load(std::memory_order_acquire));
    }

    // If the pool has none, it is made from the arguments. Where two threads do that at once, the
    // later one's is destroyed. Throws std::bad_alloc.
    template <typename Own, typename... Arguments>
    Own &ensure(Arguments &&...arguments) {
        if (Own *own = find<Own>()) [[likely]]
            return *own;
        return static_cast<Own &>(install<Extension>(
            all_[Own::type.index], std::make_unique<Own>(std::forward<Arguments>(arguments)...)));
    }

    template <typename... Parameters, typename... Arguments>
    void tell(void (Extension::*event)(Parameters...), Arguments... arguments) const {
        for (Extension *extension : all_) {
            if (extension != nullptr) (extension->*event)(arguments...);
        }
    }

    // The first refusal.
    template <typename... Parameters, typename... Arguments>
    [[nodiscard]] cistern_status ask(cistern_status (Extension::*question)(Parameters...),
                                     Arguments... arguments) const {
        for (Extension *extension : all_) {
            const cistern_status status =
                extension == nullptr ? CISTERN_OK : (extension->*question)(arguments...);
            if (status != CISTERN_OK) return status;
        }
        return CISTERN_OK;
    }

    [[nodiscard]] bool needs_free(const void *base) const {
        return may_be_attached_to(base) && std::ranges::any_of(all_, [base](Extension *extension) {
                   return extension != nullptr && extension->needs_free(base);
               });
    }

    bool drop_cached() const {
        bool has_trimmed = false;
        for (Extension *extension : all_) {
            if (extension != nullptr && extension->drop_cached()) has_trimmed = true;
        }
        return has_trimmed;
    }

    [[nodiscard]] size_t keep_open() const {
        size_t references = 0;
        for (Extension *extension : all_)
            references += extension == nullptr ? 0 : extension->keep_open();
        return references;
    }

    // Has them all stand around release(). around(extension, inner) is one's call.
    template <typename Around>
    cistern_status surround(const Around &around, const Extension::Release &release,
                            size_t index = 0) const {
        while (index < most_types && all_[index] == nullptr) ++index;
        if (index == most_types) return release();
        const auto inner = [&] { return surround(around, release, index + 1); };
        return around(*all_[index].load(), std::cref(inner));
    }

    // Use cistern_pool::watch_blocks.
    BlockFilter &filter() {
        return filter_ != nullptr ? *filter_ : install(filter_, std::make_unique<BlockFilter>());
    }

    // If not, none of them needs to hear of its free.
    [[nodiscard]] bool may_be_attached_to(const void *block) const {
        const BlockFilter *filter = filter_.load(std::memory_order_acquire);
        return filter != nullptr && filter->may_hold(reinterpret_cast<uintptr_t>(block));
    }

    void end() {
        for (std::atomic<Extension *> &place : all_) {
            if (Extension *extension = place.exchange(nullptr)) extension->end();
        }
        delete filter_.exchange(nullptr);
    }

private:
    template <typename Value>
    static Value &install(std::atomic<Value *> &place, std::unique_ptr<Value> made) {
        Value *first = nullptr;
        return place.compare_exchange_strong(first, made.get()) ? *made.release() : *first;
    }

    std::atomic<BlockFilter *> filter_{nullptr};
    std::array<std::atomic<Extension *>, most_types> all_{};
};

}  // namespace cistern::core
