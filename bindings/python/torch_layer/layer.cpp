// PyTorch's CUDA allocators, on Cistern's pools. cistern.torch compiles this against the user's
// PyTorch.
#include "allocator.hpp"
#include "pinned.hpp"

using namespace cistern::torch;

// False if PyTorch's own allocator has started.
extern "C" [[gnu::visibility("default")]] bool cistern_torch_install(const char *pattern,
                                                                     const char *mark) {
    if (allocator.load()->initialized()) return false;
    constexpr auto cuda = c10::DeviceType::CUDA;
    allocator = Allocator::installed = new Allocator{pattern, mark};
    c10::SetAllocator(cuda, Allocator::installed, UINT8_MAX);
    at::setHostAllocator(cuda, new Pinned<>{*at::getHostAllocator(cuda)}, UINT8_MAX);
    return true;
}

extern "C" [[gnu::visibility("default")]] void cistern_torch_use(cistern_pool *pool) {
    Allocator::installed->sources.use(pool);
}

extern "C" [[gnu::visibility("default")]] void cistern_torch_forget(cistern_pool *pool) {
    Allocator::installed->sources.forget(pool);
}
