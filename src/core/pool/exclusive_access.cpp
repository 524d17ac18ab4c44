#include "src/core/pool/exclusive_access.hpp"

#include <cistern/plugin/kit.hpp>
#include <utility>

namespace cistern::core {
namespace {

constinit thread_local unsigned taken_count = 0;
constinit thread_local bool is_turned_back = false;
constinit thread_local const ExclusiveAccess *to_await = nullptr;

}  // namespace

ExclusiveAccess::Filling::Filling(ExclusiveAccess &access) : access_{access} {
    ++access.fillers_;
    if (!access.is_taken() && !access.is_suspended()) return;
    --access.fillers_;
    raise(access.refuse("no blocks can be added"));
}

bool ExclusiveAccess::take(Callers callers) {
    // First, so that no caller fails who should wait.
    if (callers != Callers::as_before && !is_taken() && !is_suspended())
        do_callers_wait_ = callers == Callers::wait;
    uintptr_t none = 0;
    // Even a moment's ownership would fail the filler's allocations.
    if (fillers_ != 0 || !owner_.compare_exchange_strong(none, support::thread_key())) return false;
    ++taken_count;
    if (fillers_ != 0) {
        give_back();
        return false;
    }
    kit::wait_until([&] { return calls_ == 0 && (callers != Callers::wait || uses_ == 0); });
    return true;
}

void ExclusiveAccess::give_back() {
    --taken_count;
    owner_ = 0;
}

cistern_status ExclusiveAccess::admit_alloc(const char *function) const {
    return is_taken() || is_suspended() ? refuse(function) : CISTERN_OK;
}

cistern_status ExclusiveAccess::admit_access(const char *function) const {
    return is_anothers() || is_suspended() ? refuse(function) : CISTERN_OK;
}

cistern_status ExclusiveAccess::admit_close(const char *function) const {
    return is_taken() || fillers_ != 0 ? refuse(function) : CISTERN_OK;
}

cistern_status ExclusiveAccess::admit_free(const char *function) const {
    // The callbacks of two operations would wait for each other.
    if (taken_count != 0) return is_taken() ? refuse(function) : CISTERN_OK;
    kit::wait_until([this] { return !is_taken(); });
    return CISTERN_OK;
}

cistern_status ExclusiveAccess::admit_reset(const char *function) const {
    return fillers_ != 0 ? refuse(function) : admit_free(function);
}

cistern_status ExclusiveAccess::admit_free_of(const void *ptr, const char *function) const {
    const size_t before = migrations_;
    const cistern_status status = admit_free(function);
    if (status != CISTERN_OK || migrations_ == before) return status;
    return fail(CISTERN_UNKNOWN_POINTER,
                "%s: the block at %p has just been migrated; free it at its new address", function,
                ptr);
}

bool ExclusiveAccess::was_turned_back(cistern_status status) {
    return status == CISTERN_BUSY && std::exchange(is_turned_back, false);
}

bool ExclusiveAccess::has_awaited_turn(cistern_status status) {
    const ExclusiveAccess *access = std::exchange(to_await, nullptr);
    if (status != CISTERN_BUSY || access == nullptr) return false;
    is_turned_back = false;
    while (access->is_taken() || access->is_suspended())
        std::this_thread::sleep_for(std::chrono::milliseconds{5});
    return true;
}

cistern_status ExclusiveAccess::turn_back() const {
    is_turned_back = true;
    return refuse("the pool's provider");
}

cistern_status ExclusiveAccess::refuse(const char *function) const {
    to_await = do_callers_wait_ && taken_count == 0 ? this : nullptr;
    return fail(CISTERN_BUSY, "%s: the pool is %s", function,
                is_suspended()
                    ? "suspended; call cistern_pool_resume first"
                    : "in a suspend, resume, migration, save or load; try again after it");
}

}  // namespace cistern::core
