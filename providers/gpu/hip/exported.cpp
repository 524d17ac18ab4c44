#include "providers/gpu/hip/exported.hpp"

#include <mutex>

namespace cistern::gpu::hip {

Exported::Allocation *Exported::find(const void *base) const noexcept {
    Allocation *found = first_;
    while (found != nullptr && found->base != base) found = found->next;
    return found;
}

Result Exported::add(const cistern_services &services, void *base, size_t size) noexcept {
    const std::lock_guard lock{lock_};
    if (find(base) != nullptr) return {};
    auto *added = kit::create<Allocation>(services, base, size, false, first_);
    if (added == nullptr) return no_bookkeeping;
    first_ = added;
    return {};
}

bool Exported::keep(const void *base) noexcept {
    const std::lock_guard lock{lock_};
    Allocation *found = find(base);
    if (found != nullptr) found->is_kept = true;
    return found != nullptr;
}

void *Exported::take(size_t least_bytes, size_t most_bytes) noexcept {
    const std::lock_guard lock{lock_};
    Allocation *best = nullptr;
    for (Allocation *next = first_; next != nullptr; next = next->next) {
        if (!next->is_kept || next->size < least_bytes || next->size > most_bytes) continue;
        best = next;
        most_bytes = next->size;
    }
    if (best == nullptr) return nullptr;
    best->is_kept = false;
    return best->base;
}

size_t Exported::kept_bytes() noexcept {
    const std::lock_guard lock{lock_};
    size_t bytes = 0;
    for (const Allocation *next = first_; next != nullptr; next = next->next)
        bytes += next->is_kept ? next->size : 0;
    return bytes;
}

void Exported::forget(const cistern_services &services) noexcept {
    const std::lock_guard lock{lock_};
    while (first_ != nullptr) kit::destroy(services, std::exchange(first_, first_->next));
}

}  // namespace cistern::gpu::hip
