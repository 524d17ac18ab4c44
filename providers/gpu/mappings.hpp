// Where a provider has pages mapped, and which other devices may reach them.
#pragma once

#include <bitset>
#include <cistern/plugin/kit.hpp>

#include "providers/gpu/driver.hpp"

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

    [[nodiscard]] bool covers(const void *ptr) const noexcept {
        const auto address = reinterpret_cast<uintptr_t>(ptr);
        for (const Mapping *next : buckets_) {
            for (; next != nullptr; next = next->next) {
                if (address - reinterpret_cast<uintptr_t>(next->address) < next->size) return true;
            }
        }
        return false;
    }

    // A device is one of the peers once it has access to every mapping.
    Result add_peer(Driver &driver, int peer) noexcept {
        peers[static_cast<size_t>(peer)] = false;
        for (const Mapping *next : buckets_) {
            for (; next != nullptr; next = next->next)
                CISTERN_GPU_TRY(driver.grant_access(next->address, next->size, peer));
        }
        peers[static_cast<size_t>(peer)] = true;
        return {};
    }

    void clear(const cistern_services &services) noexcept {
        for (Mapping *&first : buckets_) {
            while (first != nullptr) kit::destroy(services, std::exchange(first, first->next));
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
