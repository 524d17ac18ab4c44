// What a capability above the core keeps for one pool, and how it hears from that pool.
#pragma once

#include <cistern/block.h>

#include <array>
#include <atomic>
#include <functional>
#include <memory>

#include "src/core/block_filter.hpp"

namespace cistern::core {

// It is made on first use, and destroyed when the pool closes, before the pool's memory goes.
class Companion {
public:
    virtual ~Companion() = default;

    // These two stand around a free or a reset, which may be refused, and give its status. Only the
    // roles that are attached to blocks hear of them. ptr may be no block's start.
    using Release = std::function<cistern_status()>;
    virtual cistern_status free(const void * /*ptr*/, const Release &release) { return release(); }
    virtual cistern_status free_all(const Release &release) { return release(); }

    // A realloc is about to free the old block for the new one, which gets what was attached.
    virtual cistern_status pass_on(const cistern_block_info & /*old*/, void * /*fresh*/) {
        return CISTERN_OK;
    }

    // Before a migration, and before a save: CISTERN_BUSY, with the reason, if it would do harm.
    virtual cistern_status check_movable() { return CISTERN_OK; }
    virtual cistern_status prepare_save() { return CISTERN_OK; }

    // Before a page or segment goes. The pool may be locked.
    virtual void unmapping(uintptr_t /*base*/, size_t /*size*/) {}

    // Lets go of what it merely caches. False if that was nothing.
    virtual bool trim() { return false; }

    // CISTERN_BUSY, with the reason, if the pool must stay open.
    virtual cistern_status check_idle() { return CISTERN_OK; }

    // Before all pages go or change: CISTERN_BUSY, with the reason, if they must not. If they may,
    // it lets nobody start to use them until settle_pages, which also follows a refusal. Unless the
    // pages are going by then, all is as it was before.
    virtual cistern_status claim_pages() { return CISTERN_OK; }
    virtual void settle_pages(bool /*are_going*/) {}

    // In a forked child, which has no other thread.
    virtual void forked() {}
};

// Those before imports are attached to blocks. The earlier stand further out around a free.
enum class Role : uint8_t { arrays, registrations, exports, names, imports, backup };

class Companions {
public:
    [[nodiscard]] Companion *get(Role role) const {
        return all_[static_cast<size_t>(role)].load(std::memory_order_acquire);
    }

    // The caller keeps other threads from setting the same role.
    void set(Role role, Companion *companion) { all_[static_cast<size_t>(role)] = companion; }

    template <typename... Parameters, typename... Arguments>
    void tell(void (Companion::*event)(Parameters...), Arguments... arguments) const {
        for (Companion *companion : all_) {
            if (companion != nullptr) (companion->*event)(arguments...);
        }
    }

    bool trim() const {
        bool has_trimmed = false;
        for (Companion *companion : all_) {
            if (companion != nullptr && companion->trim()) has_trimmed = true;
        }
        return has_trimmed;
    }

    // The first refusal.
    template <typename... Parameters, typename... Arguments>
    [[nodiscard]] cistern_status ask(cistern_status (Companion::*question)(Parameters...),
                                     Arguments... arguments) const {
        for (Companion *companion : all_) {
            const cistern_status status =
                companion == nullptr ? CISTERN_OK : (companion->*question)(arguments...);
            if (status != CISTERN_OK) return status;
        }
        return CISTERN_OK;
    }

    // Where they count the blocks that they are attached to. Throws std::bad_alloc.
    BlockFilter &filter() {
        if (filter_ != nullptr) return *filter_;
        auto made = std::make_unique<BlockFilter>();
        BlockFilter *first = nullptr;
        return filter_.compare_exchange_strong(first, made.get()) ? *made.release() : *first;
    }

    // If not, none of them needs to hear of its free.
    [[nodiscard]] bool may_be_attached_to(const void *block) const {
        const BlockFilter *filter = filter_.load(std::memory_order_acquire);
        return filter != nullptr && filter->may_hold(reinterpret_cast<uintptr_t>(block));
    }

    // Has those that hear of frees stand around release(). around(companion, inner) is one's call.
    template <size_t First = 0, typename Around, typename Release>
    cistern_status surround(Around around, const Release &release) const {
        if constexpr (First == attached_count) {
            return release();
        } else {
            const auto inner = [&] { return surround<First + 1>(around, release); };
            Companion *companion = get(static_cast<Role>(First));
            return companion == nullptr ? inner() : around(*companion, std::cref(inner));
        }
    }

    void destroy() {
        for (std::atomic<Companion *> &companion : all_) delete companion.exchange(nullptr);
        delete filter_.exchange(nullptr);
    }

private:
    static constexpr auto attached_count = static_cast<size_t>(Role::imports);

    std::array<std::atomic<Companion *>, static_cast<size_t>(Role::backup) + 1> all_{};
    std::atomic<BlockFilter *> filter_{nullptr};
};

}  // namespace cistern::core
