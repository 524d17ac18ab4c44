// Telling the kernel which nodes a range's pages go to. None of it calls malloc.
#pragma once

#include <cstdint>

#include "providers/numa/lists.hpp"
#include "src/support/immovable.hpp"

namespace cistern::numa {

// In the order of the key's choices.
enum class Policy : uint8_t { bind, preferred, interleave, split, local };

struct Placement {
    // A split repeats over the whole address space, so however a pool grows, each large block has
    // its share of every node.
    struct Stripe {
        unsigned node;
        uintptr_t end;
    };

    [[nodiscard]] Stripe stripe_at(uintptr_t address) const;

    // It moves the pages that exist. Returns 0, or the kernel's error number.
    [[nodiscard]] int apply(void *base, size_t size) const;

    // What the nodes have free, or could get by dropping caches. SIZE_MAX if the kernel does not
    // say.
    [[nodiscard]] size_t available_bytes() const;

    Policy policy = Policy::bind;
    Numbers nodes;
    Numbers weights;  // of a split: one for each node
    size_t stripe_bytes = 0;
};

// While it lasts, pages that this thread faults in are placed from the start. Moving them later
// would cost a copy, and would not spread an interleave.
class ThreadPlacement : support::Immovable {
public:
    explicit ThreadPlacement(const Placement &placement);
    ~ThreadPlacement();

private:
    int mode_ = 0;
    NodeSet nodes_;
    bool is_set_ = false;
};

}  // namespace cistern::numa
