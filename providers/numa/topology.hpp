// Choosing nodes, which is all that hwloc is used for: its own binding calls malloc.
#pragma once

#include <cistern/plugin/services.h>

#include "providers/numa/lists.hpp"

namespace cistern::numa {

struct Choice {
    Numbers nodes;  // by the kernel's numbers
    size_t total_bytes = 0;
    unsigned node_bound = 0;       // above every node of the machine
    std::array<char, 128> cpus{};  // those that the nodes are local to
    bool is_this_machine = true;
};

// wanted is a list, or a word such as "nearest". near is a GPU's spec or a PCI address, from which
// the memory is seen; if it is null, from the processors that this process may use.
cistern_status choose_nodes(const cistern_services &services, const char *wanted, const char *near,
                            Choice &choice);

}  // namespace cistern::numa
