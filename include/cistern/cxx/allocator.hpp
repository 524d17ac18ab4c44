// Standard containers in a pool's memory, which the host must be able to reach.
#ifndef CISTERN_CXX_ALLOCATOR_HPP
#define CISTERN_CXX_ALLOCATOR_HPP

#include <cistern/cxx/pool.hpp>
#include <memory_resource>
#include <type_traits>

namespace CISTERN_MODULES_OWN cistern {

namespace detail {

inline const Pool &reachable(const Pool &pool) {
    if (pool.info().kind != CISTERN_MEMORY_DEVICE) return pool;
    throw InvalidArgument{"a container cannot touch device memory; use memory=managed or pinned"};
}

}  // namespace detail

template <typename T>
class Allocator {
public:
    using value_type = T;
    using propagate_on_container_move_assignment = std::true_type;
    using propagate_on_container_swap = std::true_type;

    Allocator(const Pool &pool) : pool_{detail::reachable(pool)} {}
    template <typename Other>
    Allocator(const Allocator<Other> &other) noexcept : pool_{other.pool()} {}

    [[nodiscard]] T *allocate(size_t count) const {
        return static_cast<T *>(pool_.allocate(detail::bytes_of<T>(count), alignof(T)));
    }
    void deallocate(T *block, size_t /*count*/) const noexcept { cistern_free(block); }

    [[nodiscard]] const Pool &pool() const noexcept { return pool_; }

    template <typename Other>
    bool operator==(const Allocator<Other> &other) const noexcept {
        return pool_ == other.pool();
    }
    template <typename Other>
    bool operator!=(const Allocator<Other> &other) const noexcept {
        return pool_ != other.pool();
    }

private:
    Pool pool_;
};

class MemoryResource : public std::pmr::memory_resource {
public:
    explicit MemoryResource(const Pool &pool) : pool_{detail::reachable(pool)} {}

    [[nodiscard]] const Pool &pool() const noexcept { return pool_; }

private:
    // A resource may not return null.
    void *do_allocate(size_t size, size_t alignment) override {
        return pool_.allocate(size == 0 ? 1 : size, alignment);
    }
    void do_deallocate(void *block, size_t /*size*/, size_t /*alignment*/) override {
        cistern_free(block);
    }
    [[nodiscard]] bool do_is_equal(const memory_resource &other) const noexcept override {
#ifdef __cpp_rtti
        if (const auto *same = dynamic_cast<const MemoryResource *>(&other))
            return same->pool_ == pool_;
#endif
        return &other == this;
    }

    Pool pool_;
};

}  // namespace cistern

#endif
