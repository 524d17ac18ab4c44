// The list of open pools: names, references, and what threads and forks do to all of them.
#pragma once

#include <functional>

#include "src/core/pool/pool.hpp"

namespace cistern::core {

struct RecyclePool {
    void operator()(cistern_pool *pool) const;
};

// A pool object that is not open, or not yet.
using BlankPool = std::unique_ptr<cistern_pool, RecyclePool>;

BlankPool blank_pool();

// Opens a pool whose state has been created. If another has its name, it is destroyed and that one
// gets a reference instead; Error is thrown if their specs conflict.
cistern_pool *publish(BlankPool pool);

// A new reference to the pool of that name, if there is one. Throws Error if the specs conflict.
cistern_pool *find_named(const std::string &name, const std::string &canonical_spec);

// What was chosen for the open pool of that name, which a spec may have left to the circumstances.
// All is empty if there is none.
struct Choices {
    std::string provider;
    int32_t device = -1;
    std::string backing;
};
Choices choices_of(const std::string &name);

// Calls visit on each usable pool, newest first and with no lock held, until it returns true, as
// this then does. A close waits for the visit.
bool visit_open_pools(const std::function<bool(cistern_pool &)> &visit);

void detach_thread(ThreadState &thread);

// The caller holds locks::pools, or is the only thread.
void pause_pools();
void resume_pools();
void mark_inherited_pools();

}  // namespace cistern::core
