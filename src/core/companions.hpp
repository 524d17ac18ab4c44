// What a capability above the core keeps for one pool, and how it hears from that pool.
#pragma once

#include <cistern/status.h>

#include <array>
#include <atomic>
#include <functional>

namespace cistern::core {

// It is made on first use, and destroyed when the pool closes, before the pool's memory goes.
class Companion {
public:
    virtual ~Companion() = default;

    // These two stand around a free or a reset, which may be refused, and give its status. Only a
    // pool's exports and names hear of them. ptr may be no block's start.
    using Release = std::function<cistern_status()>;
    virtual cistern_status free(const void * /*ptr*/, const Release &release) { return release(); }
    virtual cistern_status free_all(const Release &release) { return release(); }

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

enum class Role : uint8_t { exports, imports, names, backup };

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
    [[nodiscard]] cistern_status ask(cistern_status (Companion::*question)()) const {
        for (Companion *companion : all_) {
            const cistern_status status =
                companion == nullptr ? CISTERN_OK : (companion->*question)();
            if (status != CISTERN_OK) return status;
        }
        return CISTERN_OK;
    }

    [[nodiscard]] bool hear_of_frees() const {
        return get(Role::exports) != nullptr || get(Role::names) != nullptr;
    }

    // Has those that hear of frees stand around release(). around(companion, inner) is one's call.
    template <typename Around, typename Release>
    cistern_status surround(Around around, const Release &release) const {
        const auto within = [&](Role role, const auto &inner) {
            Companion *companion = get(role);
            return companion == nullptr ? inner() : around(*companion, std::cref(inner));
        };
        return within(Role::exports, [&] { return within(Role::names, release); });
    }

    void destroy() {
        for (std::atomic<Companion *> &companion : all_) delete companion.exchange(nullptr);
    }

private:
    std::array<std::atomic<Companion *>, 4> all_{};
};

}  // namespace cistern::core
