#include "src/core/guest.hpp"

#include "src/core/block.hpp"

namespace cistern::core {

// A static object's guard could be left taken in a forked child.
cistern_pool *owner_of_guests() {
    static constinit std::atomic<cistern_pool *> owner{nullptr};
    if (owner != nullptr) return owner;
    auto made = std::make_unique<cistern_pool>();
    made->mode = PoolMode::guests;
    cistern_pool *first = nullptr;
    return owner.compare_exchange_strong(first, made.get()) ? made.release() : first;
}

Place locate_guest(const MappedRange &found, const void *ptr, cistern_block_info &info) {
    const auto holds_it = [&](const Guest &guest) {
        return guest.describe(reinterpret_cast<uintptr_t>(ptr), info);
    };
    if (find_guest(&found, ptr, holds_it) == nullptr) return Place::idle;
    info.kind = found.kind;
    return Place::imported;
}

}  // namespace cistern::core
