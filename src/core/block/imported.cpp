#include "src/core/block/imported.hpp"

namespace cistern::core {

// A static object's guard could be left taken in a forked child.
cistern_pool *owner_of_imports() {
    static constinit std::atomic<cistern_pool *> owner{nullptr};
    if (owner != nullptr) return owner;
    auto made = std::make_unique<cistern_pool>();
    made->mode = PoolMode::imported;
    cistern_pool *first = nullptr;
    return owner.compare_exchange_strong(first, made.get()) ? made.release() : first;
}

bool describe_import(const MappedRange &found, const void *ptr, cistern_block_info &info) {
    const auto holds_it = [&](const ImportedRange &imported) {
        return imported.describe(reinterpret_cast<uintptr_t>(ptr), info);
    };
    if (find_import(&found, ptr, holds_it) == nullptr) return false;
    info.kind = found.kind;
    return true;
}

}  // namespace cistern::core
