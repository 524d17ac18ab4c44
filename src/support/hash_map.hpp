#pragma once

#include <algorithm>
#include <cistern/plugin/kit.hpp>
#include <utility>

#include "src/support/assert.hpp"
#include "src/support/hash.hpp"
#include "src/support/immovable.hpp"

namespace cistern::support {

// From 64-bit keys to pointers that are not null, in bookkeeping memory.
template <typename Value>
class HashMap : support::Immovable {
public:
    explicit HashMap(const cistern_services &services) : services_{services} {}
    ~HashMap() { services_.bookkeeping_free(entries_, capacity_ * sizeof(Entry)); }

    [[nodiscard]] size_t size() const { return count_; }

    [[nodiscard]] Value *find(uint64_t key) const {
        return count_ == 0 ? nullptr : entries_[place_of(key)].value;
    }

    // Makes the next set succeed.
    cistern_status prepare() {
        if (2 * (count_ + 1) <= capacity_) return CISTERN_OK;
        const size_t capacity = std::max<size_t>(8, 2 * capacity_);
        auto *entries = static_cast<Entry *>(services_.bookkeeping_alloc(capacity * sizeof(Entry)));
        if (entries == nullptr) return CISTERN_OUT_OF_MEMORY;
        std::swap(entries, entries_);
        const size_t old_capacity = std::exchange(capacity_, capacity);
        std::for_each(entries, entries + old_capacity, [this](const Entry &entry) {
            if (entry.value != nullptr) entries_[place_of(entry.key)] = entry;
        });
        services_.bookkeeping_free(entries, old_capacity * sizeof(Entry));
        return CISTERN_OK;
    }

    void set(uint64_t key, Value *value) {
        Entry &entry = entries_[place_of(key)];
        if (entry.value == nullptr) ++count_;
        entry = {key, value};
    }

    // The key is in the map.
    void erase(uint64_t key) {
        size_t place = place_of(key);
        CISTERN_ASSERT(entries_[place].value != nullptr);
        entries_[place].value = nullptr;
        --count_;
        // What follows may have been pushed past this place, and would no longer be found.
        while (entries_[place = (place + 1) & (capacity_ - 1)].value != nullptr) {
            const Entry moved = std::exchange(entries_[place], {});
            entries_[place_of(moved.key)] = moved;
        }
    }

private:
    struct Entry {
        uint64_t key;
        Value *value;
    };

    [[nodiscard]] size_t place_of(uint64_t key) const {
        size_t place = hash_to_bits(key, 32) & (capacity_ - 1);
        while (entries_[place].value != nullptr && entries_[place].key != key) {
            place = (place + 1) & (capacity_ - 1);
        }
        return place;
    }

    const cistern_services &services_;
    Entry *entries_ = nullptr;
    size_t capacity_ = 0;
    size_t count_ = 0;
};

}  // namespace cistern::support
