// The checks between rounds, while no other thread runs.
#pragma once

#include <list>

#include "test/system/stress/worker.hpp"

namespace cistern::stress {

class Auditor {
public:
    Auditor(World &world, std::list<Worker> &workers) : world_{world}, workers_{workers} {}

    // Every block is whole and apart from the others, and each pool counts exactly these.
    void check_blocks();
    // Frees everything and trims, after which nothing may be held. What is left is measured.
    void drain_and_measure();
    void print_figures() const;
    // Each figure may wander, and must not climb.
    void require_flat() const;

private:
    struct Figures {
        size_t bookkeeping_bytes;
        size_t mappings;
        size_t touched_bytes;
        size_t descriptors;
        size_t driver_objects;
        size_t resident_bytes;
    };

    template <typename Visit>
    void visit_blocks(Visit visit);
    void require_flat(const char *name, size_t Figures::*figure, size_t allowance) const;

    World &world_;
    std::list<Worker> &workers_;
    std::vector<Figures> history_;
};

size_t count_descriptors();
// The simulated driver's rules were kept.
void require_no_violation(test::Gpu &gpu);

}  // namespace cistern::stress
