// Host memory that does not come from malloc. cistern_services states the contract.
#pragma once

#include <cstddef>
#include <new>

namespace cistern::core {

void *bookkeeping_alloc(size_t size);
void bookkeeping_free(void *ptr, size_t size);

// The same for a standard container.
template <typename T>
struct BookkeepingAllocator {
    using value_type = T;

    BookkeepingAllocator() = default;
    template <typename Other>
    BookkeepingAllocator(const BookkeepingAllocator<Other> & /*other*/) {}

    T *allocate(size_t count) {
        void *memory = bookkeeping_alloc(count * sizeof(T));
        if (memory == nullptr) throw std::bad_alloc{};
        return static_cast<T *>(memory);
    }

    void deallocate(T *memory, size_t count) { bookkeeping_free(memory, count * sizeof(T)); }

    bool operator==(const BookkeepingAllocator &) const = default;
};

}  // namespace cistern::core
