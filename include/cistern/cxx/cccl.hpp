// A CUDA pool as a memory resource of CCCL's. Before CCCL 3.1, its header needs
// LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE.
#ifndef CISTERN_CXX_CCCL_HPP
#define CISTERN_CXX_CCCL_HPP

#include <cistern/cxx/pool.hpp>
#include <cuda/memory_resource>
#include <cuda/stream_ref>

namespace CISTERN_MODULES_OWN cistern {

class CcclResource {
public:
    explicit CcclResource(const Pool &pool) : pool_{pool} {
        if (pool.info().kind == CISTERN_MEMORY_HOST)
            throw InvalidArgument{"a kernel cannot reach plain host memory; use a cuda pool"};
    }

    void *allocate(::cuda::stream_ref stream, size_t size, size_t alignment = 0) {
        return pool_.allocate_async(size, alignment, stream.get());
    }
    void deallocate(::cuda::stream_ref stream, void *block, size_t /*size*/,
                    size_t /*alignment*/ = 0) noexcept {
        cistern_free_async(block, stream.get());
    }
    void *allocate_sync(size_t size, size_t alignment = 0) {
        return pool_.allocate(size, alignment);
    }
    void deallocate_sync(void *block, size_t /*size*/, size_t /*alignment*/ = 0) noexcept {
        cistern_free(block);
    }

    // The same under their names before CCCL 3.1.
    void *allocate_async(size_t size, size_t alignment, ::cuda::stream_ref stream) {
        return allocate(stream, size, alignment);
    }
    void deallocate_async(void *block, size_t size, size_t alignment,
                          ::cuda::stream_ref stream) noexcept {
        deallocate(stream, block, size, alignment);
    }
    void *allocate(size_t size, size_t alignment) { return allocate_sync(size, alignment); }
    void deallocate(void *block, size_t size, size_t alignment) noexcept {
        deallocate_sync(block, size, alignment);
    }

    bool operator==(const CcclResource &other) const noexcept { return pool_ == other.pool_; }
    bool operator!=(const CcclResource &other) const noexcept { return pool_ != other.pool_; }
    friend void get_property(const CcclResource & /*resource*/,
                             ::cuda::mr::device_accessible /*property*/) noexcept {}

private:
    Pool pool_;
};

}  // namespace cistern

#endif
