#pragma once

#include <algorithm>
#include <cistern/plugin/kit.hpp>

#include "src/support/assert.hpp"

namespace cistern::support {

// A growing array of plain values in bookkeeping memory. Its owner closes it.
template <typename Value>
class Array {
public:
    void close(const cistern_services &services) {
        services.bookkeeping_free(values_, capacity_ * sizeof(Value));
        *this = {};
    }

    // Makes the next insert succeed.
    cistern_status prepare(const cistern_services &services) {
        if (size_ < capacity_) return CISTERN_OK;
        const size_t capacity = std::max<size_t>(4, 2 * capacity_);
        auto *values = static_cast<Value *>(services.bookkeeping_alloc(capacity * sizeof(Value)));
        if (values == nullptr) return CISTERN_OUT_OF_MEMORY;
        std::copy_n(values_, size_, values);
        services.bookkeeping_free(values_, capacity_ * sizeof(Value));
        values_ = values;
        capacity_ = capacity;
        return CISTERN_OK;
    }

    void insert(Value *place, const Value &value) {
        CISTERN_ASSERT(size_ < capacity_);
        std::copy_backward(place, end(), end() + 1);
        *place = value;
        ++size_;
    }

    cistern_status append(const cistern_services &services, const Value &value) {
        const cistern_status status = prepare(services);
        if (status == CISTERN_OK) values_[size_++] = value;
        return status;
    }

    void remove(Value *place) {
        std::copy(place + 1, end(), place);
        --size_;
    }

    void clear() { size_ = 0; }

    [[nodiscard]] bool empty() const { return size_ == 0; }
    [[nodiscard]] Value *begin() const { return values_; }
    [[nodiscard]] Value *end() const { return values_ + size_; }

private:
    Value *values_ = nullptr;
    size_t size_ = 0;
    size_t capacity_ = 0;
};

}  // namespace cistern::support
