#include "src/arrays/holds.hpp"

namespace cistern::arrays {

using namespace core;

size_t Holds::count() const {
    wait_for_queries();
    intptr_t sum = shared_part_ + change_as_references_;
    for (ThreadState *thread = first_thread(); thread != nullptr; thread = thread->next)
        sum += std::atomic_ref{thread->holds[pool_.thread_slot]}.load();
    return static_cast<size_t>(sum);
}

// The next pool with this slot must find the threads' parts at 0.
size_t Holds::become_references() {
    if (are_references_.exchange(true)) return 0;
    wait_for_queries();
    for (ThreadState *thread = first_thread(); thread != nullptr; thread = thread->next) {
        const std::atomic_ref part{thread->holds[pool_.thread_slot]};
        if (part != 0) shared_part_ += part.exchange(0);
    }
    return static_cast<size_t>(shared_part_);
}

void Holds::retain() {
    cistern_pool_retain(&pool_);
    ++change_as_references_;
}

void Holds::close() {
    --change_as_references_;
    const KeptMessage kept;
    cistern_pool_close(&pool_);
}

}  // namespace cistern::arrays
