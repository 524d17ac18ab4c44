// Where a provider has pages mapped, and which other devices may reach them.
#pragma once

#include <bitset>
#include <cistern/plugin/kit.hpp>

namespace cistern::gpu {

// All but the lock is guarded by it.
class Mappings {
public:
    struct Mapping {
        void *address;
        size_t size;
        Mapping *next;
    };

    void add(Mapping *mapping) noexcept {
        mapping->next = std::exchange(bucket_of(mapping->address), mapping);
    }

    // Null if there is none at the address.
    Mapping *remove(const void *address) noexcept {
        Mapping **link = &bucket_of(address);
        while (*link != nullptr && (*link)->address != address) link = &(*link)->next;
        return *link == nullptr ? nullptr : std::exchange(*link, (*link)->next);
    }

    // Until visit returns false. It may free the mapping, if the whole table is going.
    template <typename Visit>
    void visit_all(Visit visit) const noexcept {
        for (Mapping *next : buckets_) {
            while (next != nullptr) {
                if (!visit(std::exchange(next, next->next))) return;
            }
        }
    }

    static constexpr size_t most_devices = 256;

    kit::Lock lock;
    std::bitset<most_devices> peers;           // get access to each new mapping
    std::bitset<most_devices> possible_peers;  // get it too, if the driver will
    bool has_possible_peers = false;           // they have been looked for
    std::bitset<most_devices> enabled_peers;   // have been through Driver::enable_peer

private:
    Mapping *&bucket_of(const void *address) noexcept {
        constexpr unsigned usual_page_shift = 21;
        return buckets_[(reinterpret_cast<uintptr_t>(address) >> usual_page_shift) %
                        buckets_.size()];
    }

    std::array<Mapping *, 509> buckets_{};
};

}  // namespace cistern::gpu
