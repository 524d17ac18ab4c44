// A CUDA pool as one of RMM's memory resources.
#ifndef CISTERN_CXX_RMM_HPP
#define CISTERN_CXX_RMM_HPP

#include <cistern/cxx/pool.hpp>
#include <cuda/memory_resource>
#include <rmm/aligned.hpp>
#include <rmm/error.hpp>

namespace CISTERN_MODULES_OWN cistern {

// Use it by one of the two names below.
template <bool IsForHost>
class BasicRmmResource {
public:
    explicit BasicRmmResource(const Pool &pool) : pool_{pool} {
        const cistern_memory_kind kind = pool.info().kind;
        if (kind == CISTERN_MEMORY_HOST)
            throw InvalidArgument{"a kernel cannot reach plain host memory; use a cuda pool"};
        if (IsForHost && kind == CISTERN_MEMORY_DEVICE)
            throw InvalidArgument{
                "the host cannot reach device memory; open the pool with memory=pinned"};
    }

    // The host follows no stream, so its memory is ready on return.
    void *allocate(::cuda::stream_ref stream, size_t size, size_t alignment = usual_alignment) {
        if constexpr (IsForHost) return allocate_sync(size, alignment);
        void *block = nullptr;
        check(cistern_alloc_async(pool_.get(), size, alignment, stream.get(), &block));
        return block;
    }
    void deallocate(::cuda::stream_ref stream, void *block, size_t /*size*/,
                    size_t /*alignment*/ = usual_alignment) noexcept {
        cistern_free_async(block, stream.get());
    }
    void *allocate_sync(size_t size, size_t alignment = usual_alignment) {
        void *block = nullptr;
        check(cistern_alloc(pool_.get(), size, alignment, &block));
        return block;
    }
    // RMM's own resources let work on the default stream finish first.
    void deallocate_sync(void *block, size_t /*size*/,
                         size_t /*alignment*/ = usual_alignment) noexcept {
        cistern_free_async(block, nullptr);
    }

    [[nodiscard]] const Pool &pool() const noexcept { return pool_; }

    bool operator==(const BasicRmmResource &other) const noexcept { return pool_ == other.pool_; }
    bool operator!=(const BasicRmmResource &other) const noexcept { return pool_ != other.pool_; }

    friend constexpr void get_property(const BasicRmmResource & /*resource*/,
                                       ::cuda::mr::device_accessible /*property*/) noexcept {}

private:
    static constexpr size_t usual_alignment = rmm::CUDA_ALLOCATION_ALIGNMENT;

    // RMM's adaptors, and the libraries that spill, catch only its own exception.
    static void check(cistern_status status) {
        if (status == CISTERN_OUT_OF_MEMORY) throw rmm::out_of_memory{cistern_last_error()};
        throw_on_error(status);
    }

    Pool pool_;
};

using RmmResource = BasicRmmResource<false>;
using RmmPinnedResource = BasicRmmResource<true>;

constexpr void get_property(const RmmPinnedResource & /*resource*/,
                            ::cuda::mr::host_accessible /*property*/) noexcept {}

}  // namespace cistern

#endif
