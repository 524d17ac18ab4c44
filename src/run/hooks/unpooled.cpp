// The memory that a program takes past the pools, which its user must not think capped or
// suspended.
#include "src/run/hooks/dispatch.hpp"

namespace cistern::run {
namespace {

constinit std::atomic<const char *> first_call{nullptr};

Word take_unpooled() {
    const Word status = pass_on_with_room();
    if (static_cast<unsigned>(status) != 0 || first_call != nullptr) return status;
    first_call = facts_of(symbol_in_hand()).name;
    if (keys().has("limit")) complain("the limit does not cover " + unpooled_memory());
    return status;
}

}  // namespace

std::string unpooled_memory() {
    const char *name = first_call;
    return name == nullptr ? "" : std::string{"what the program takes with "} + name;
}

void add_unpooled_hooks(Hooks &hooks) {
    using enum Symbol;
    hooks.set({cuMemCreate, cuMemAllocAsync, cuMemAllocAsync_ptsz, cuMemAllocFromPoolAsync,
               cuMemAllocFromPoolAsync_ptsz, cuMemAllocManaged, hipMemCreate, hipMallocAsync,
               hipMallocFromPoolAsync, hipMallocManaged, hipExtMallocWithFlags, hipMallocPitch,
               hipMemAllocPitch, hipMalloc3D, zePhysicalMemCreate, zeMemAllocShared},
              take_unpooled);
}

}  // namespace cistern::run
