// A GPU pool under Thrust's containers, and for its algorithms' temporary memory.
#ifndef CISTERN_CXX_THRUST_HPP
#define CISTERN_CXX_THRUST_HPP

#include <thrust/device_malloc_allocator.h>

#include <cistern/cxx/pool.hpp>

namespace CISTERN_MODULES_OWN cistern {

// It allocates and frees in the order of the stream, which must be the algorithms' too.
template <typename T>
class ThrustAllocator : public thrust::device_malloc_allocator<T> {
public:
    using pointer = thrust::device_ptr<T>;
    using propagate_on_container_move_assignment = std::true_type;
    using propagate_on_container_swap = std::true_type;
    using is_always_equal = std::false_type;

    template <typename Other>
    struct rebind {
        using other = ThrustAllocator<Other>;
    };

    explicit ThrustAllocator(const Pool &pool, StreamRef stream = {})
        : pool_{pool}, stream_{stream.get()} {}
    template <typename Other>
    ThrustAllocator(const ThrustAllocator<Other> &other)
        : pool_{other.pool()}, stream_{other.stream()} {}

    pointer allocate(size_t count) {
        void *block = pool_.allocate_async(detail::bytes_of<T>(count), alignof(T), stream_);
        return pointer{static_cast<T *>(block)};
    }
    void deallocate(pointer block, size_t /*count*/) noexcept {
        cistern_free_async(block.get(), stream_);
    }

    [[nodiscard]] const Pool &pool() const noexcept { return pool_; }
    [[nodiscard]] void *stream() const noexcept { return stream_; }

    bool operator==(const ThrustAllocator &other) const noexcept {
        return pool_ == other.pool_ && stream_ == other.stream_;
    }
    bool operator!=(const ThrustAllocator &other) const noexcept { return !(*this == other); }

private:
    Pool pool_;
    void *stream_;
};

}  // namespace cistern

#endif
