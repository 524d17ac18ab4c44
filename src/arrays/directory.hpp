// Every array, by the addresses of its blocks. It is in shards, so that threads seldom meet.
#pragma once

#include <functional>
#include <utility>

#include "src/arrays/array.hpp"
#include "src/arrays/biased_lock.hpp"
#include "src/core/pool/block_filter.hpp"

namespace cistern::arrays {

class alignas(64) Shard {
public:
    // It guards that group in the pools' filters too.
    static Shard &of(const void *address) {
        return all()[core::BlockFilter::group_of(reinterpret_cast<uintptr_t>(address))];
    }

    // A record with no reference, which is listed under the block. Throws std::bad_alloc.
    cistern_array &enter(const Copy &device) {
        const BiasedLock::Guard guard{lock_};
        if (count_ >= capacity_) [[unlikely]]
            grow();
        cistern_array *array = oldest_released_;
        if (released_count_ > least_released_count && !array->is_leaving) [[likely]] {
            --released_count_;
            oldest_released_ = array->next_released;
            // Among many arrays it has long left the cache.
            for (size_t at = 0; at < sizeof(cistern_array); at += 64)
                __builtin_prefetch(reinterpret_cast<char *>(oldest_released_) + at, 1);
        } else {
            array = new cistern_array;
        }
        static_cast<Copy &>(array->device) = device;
        array->device.array = array;
        array->mirror.data = nullptr;
        list(array->device);
        return *array;
    }

    // Ends the array, unless it has other than that many references. Its record is not reissued
    // while is_leaving, which this sets.
    bool leave(cistern_array &array, size_t references) {
        const BiasedLock::Guard guard{lock_};
        if (array.references != references) return false;
        array.references.store(0, std::memory_order_relaxed);
        array.is_leaving.store(true, std::memory_order_relaxed);
        unlist(array.device);
        (released_count_++ == 0 ? oldest_released_ : newest_released_->next_released) = &array;
        newest_released_ = &array;
        return true;
    }

    // Undoes that, and gives it one reference.
    void come_back(cistern_array &array);

    // Throws std::bad_alloc.
    void enter_mirror(cistern_array &array, Copy mirror);
    void leave_mirror(cistern_array &array);

    // For the shard of its host address. False if it was already.
    bool detach(cistern_array &array) {
        const BiasedLock::Guard guard{lock_};
        return !std::exchange(array.is_detached, true);
    }

    // The first live array with a block there that accepts(copy) is true of, or null. That runs
    // under the lock. Imports, and pools inside blocks, make several of one address.
    template <typename Accepts>
    cistern_array *find(const void *address, Accepts accepts) {
        const BiasedLock::Guard guard{lock_};
        for (ListedCopy *copy = count_ == 0 ? nullptr : bucket(address); copy != nullptr;
             copy = copy->next) {
            if (copy->data == address && copy->array->references != 0 && accepts(*copy))
                return copy->array;
        }
        return nullptr;
    }

    // On each block of each live array, under its shard's lock.
    static void visit_all(const std::function<void(const ListedCopy &)> &visit);

    static void lock_all();
    static void unlock_all();

private:
    static constexpr unsigned bits = core::BlockFilter::group_bits;
    static constexpr size_t least_released_count = 64;

    static std::array<Shard, size_t{1} << bits> &all() {
        static constinit std::array<Shard, size_t{1} << bits> shards;
        return shards;
    }

    // Neighbours have buckets that are close together.
    ListedCopy *&bucket(const void *address) {
        const auto base = reinterpret_cast<uintptr_t>(address);
        const size_t start =
            support::hash_to_bits(base >> core::BlockFilter::neighbourhood_bits, 32);
        return buckets_[(start + base / 64) & (capacity_ - 1)];
    }

    void put_in_bucket(ListedCopy &copy) {
        copy.link = &bucket(copy.data);
        copy.next = std::exchange(*copy.link, &copy);
        if (copy.next != nullptr) copy.next->link = &copy.next;
    }

    void list(ListedCopy &copy) {
        put_in_bucket(copy);
        ++count_;
        copy.filter->change_under_lock(reinterpret_cast<uintptr_t>(copy.data), 1);
    }

    void unlist(const ListedCopy &copy) {
        *copy.link = copy.next;
        if (copy.next != nullptr) copy.next->link = copy.link;
        --count_;
        copy.filter->change_under_lock(reinterpret_cast<uintptr_t>(copy.data), -1);
    }

    void grow();

    BiasedLock lock_;
    ListedCopy **buckets_ = nullptr;  // never freed, since an array may go in an exit handler
    size_t capacity_ = 0;
    size_t count_ = 0;
    cistern_array *oldest_released_ = nullptr;
    cistern_array *newest_released_ = nullptr;
    size_t released_count_ = 0;
};

}  // namespace cistern::arrays
