// Hands out the parts of one buffer or mapped file, lowest first.
#pragma once

#include <cistern/plugin/kit.hpp>

#include "src/support/immovable.hpp"

namespace cistern::os {

class Extents : support::Immovable {
public:
    explicit Extents(const cistern_services &services) : services_{services} {}
    ~Extents();

    cistern_status open(void *base, size_t size);

    [[nodiscard]] char *base() const { return base_; }
    [[nodiscard]] size_t size() const { return size_; }
    [[nodiscard]] size_t free_bytes() const { return free_bytes_; }

    cistern_status take(size_t size, void **ptr);
    void put_back(void *ptr, size_t size);

private:
    struct Hole {
        char *start;
        size_t size;
        Hole *next;
    };

    void keep_spare(Hole *hole) { hole->next = std::exchange(spare_, hole); }

    const cistern_services &services_;
    char *base_ = nullptr;
    size_t size_ = 0;
    std::atomic<size_t> free_bytes_{0};
    kit::Lock lock_;
    Hole *holes_ = nullptr;  // by address
    Hole *spare_ = nullptr;  // one for each part that is out, so that putting it back cannot fail
};

}  // namespace cistern::os
