#include "providers/gpu/level_zero/sharing.hpp"

#include <cistern/plugin/kit.hpp>
#include <mutex>

#include "providers/gpu/level_zero/devices.hpp"
#include "providers/gpu/system.hpp"

namespace cistern::gpu::level_zero {
namespace {

struct SharedContext {
    // A process may hold two loaders, whose handles mean nothing to each other.
    void (*loader)() = nullptr;  // both are null in a vacant slot
    DriverHandle driver = nullptr;
    Context context = nullptr;
    size_t references = 0;
};

constinit kit::Lock contexts_lock;
constinit std::array<SharedContext, most_drivers> contexts{};
constinit kit::Lock turns_lock;
constinit Turn *turns = nullptr;
constinit std::atomic<bool> watches_forks{false};

// Neither the parent's contexts nor its threads came along.
void in_forked_child() noexcept {
    contexts = {};
    turns = nullptr;
    contexts_lock.unlock();
    turns_lock.unlock();
}

void watch_forks() noexcept {
    if (!watches_forks && !watches_forks.exchange(true)) system::on_fork_in_child(in_forked_child);
}

SharedContext *slot_of(void (*loader)(), DriverHandle driver) noexcept {
    for (SharedContext &slot : contexts) {
        if (slot.loader == loader && slot.driver == driver) return &slot;
    }
    return nullptr;
}

}  // namespace

Result retain_shared_context(const Functions &ze, DriverHandle driver, Context &context) noexcept {
    watch_forks();
    const std::lock_guard lock{contexts_lock};
    SharedContext *slot = slot_of(ze.zeInit.address, driver);
    if (slot == nullptr) {
        slot = slot_of(nullptr, nullptr);
        if (slot == nullptr) return because(Outcome::failed, "too many drivers are in use");
        const ContextDescriptor descriptor;
        CISTERN_GPU_TRY(ze.zeContextCreate(driver, &descriptor, &slot->context));
        slot->loader = ze.zeInit.address;
        slot->driver = driver;
    }
    ++slot->references;
    context = slot->context;
    return {};
}

Result release_shared_context(const Functions &ze, DriverHandle driver) noexcept {
    const std::lock_guard lock{contexts_lock};
    SharedContext *slot = slot_of(ze.zeInit.address, driver);
    if (slot->references > 1) {
        --slot->references;
        return {};
    }
    const Result result = ze.zeContextDestroy(slot->context);
    if (result) *slot = {};
    return result;
}

Turn::Turn(List list) noexcept : list_(list) {
    watch_forks();
    kit::wait_until([this] { return try_to_take(); });
}

bool Turn::try_to_take() noexcept {
    const std::lock_guard lock{turns_lock};
    for (const Turn *other = turns; other != nullptr; other = other->next_) {
        if (other->list_ == list_) return false;
    }
    next_ = std::exchange(turns, this);
    return true;
}

Turn::~Turn() {
    const std::lock_guard lock{turns_lock};
    Turn **link = &turns;
    while (*link != this) link = &(*link)->next_;
    *link = next_;
}

}  // namespace cistern::gpu::level_zero
