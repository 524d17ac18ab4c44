#include "src/arrays/directory.hpp"

#include <algorithm>
#include <memory>
#include <span>

namespace cistern::arrays {

void Shard::come_back(cistern_array &array) {
    const BiasedLock::Guard guard{lock_};
    cistern_array *previous = nullptr;
    cistern_array **link = &oldest_released_;
    while (*link != &array) link = &(previous = *link)->next_released;
    *link = array.next_released;
    if (newest_released_ == &array) newest_released_ = previous;
    --released_count_;
    list(array.device);
    array.is_leaving = false;
    array.references = 1;
}

void Shard::enter_mirror(cistern_array &array, Copy mirror) {
    const BiasedLock::Guard guard{lock_};
    if (count_ >= capacity_) grow();
    array.mirror = {mirror, &array};
    list(array.mirror);
}

void Shard::leave_mirror(cistern_array &array) {
    const BiasedLock::Guard guard{lock_};
    unlist(array.mirror);
}

void Shard::visit_all(const std::function<void(const ListedCopy &)> &visit) {
    for (Shard &shard : all()) {
        const BiasedLock::Guard guard{shard.lock_};
        for (const ListedCopy *copy : std::span{shard.buckets_, shard.capacity_}) {
            for (; copy != nullptr; copy = copy->next) {
                if (copy->array->references != 0) visit(*copy);
            }
        }
    }
}

void Shard::lock_all() {
    for (Shard &shard : all()) shard.lock_.lock();
}

void Shard::unlock_all() {
    for (Shard &shard : all()) shard.lock_.unlock();
}

void Shard::grow() {
    const size_t capacity = std::max<size_t>(8, 2 * capacity_);
    auto *fresh = new ListedCopy *[capacity]();
    const std::unique_ptr<ListedCopy *[]> old(std::exchange(buckets_, fresh));
    for (ListedCopy *copy : std::span{old.get(), std::exchange(capacity_, capacity)}) {
        while (copy != nullptr) put_in_bucket(*std::exchange(copy, copy->next));
    }
}

}  // namespace cistern::arrays
