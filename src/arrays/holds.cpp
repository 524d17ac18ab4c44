#include "src/arrays/holds.hpp"

namespace cistern::arrays {

using namespace core;

// It makes up for what earlier pools have left in the threads' parts.
Holds::Holds(cistern_pool &pool) : pool_{pool} {
    shared_part_ -= sum(false);
}

size_t Holds::count() const {
    wait_for_queries();
    return sum(true);
}

size_t Holds::become_references() {
    if (are_references_.exchange(true)) return 0;
    wait_for_queries();
    return sum(false);
}

// In this order, no hold's removal is seen without its addition, whichever threads made them.
size_t Holds::sum(bool with_references) const {
    const auto of_threads = [this](auto parts) {
        size_t total = 0;
        for (ThreadState *thread = first_thread(); thread != nullptr; thread = thread->next)
            total += std::atomic_ref{(thread->*parts)[pool_.thread_slot]}.load();
        return total;
    };
    const size_t removed = of_threads(&ThreadState::removed_holds);
    const size_t late = with_references ? change_as_references_.load() : 0;
    const size_t shared = shared_part_;
    return of_threads(&ThreadState::added_holds) + shared + late - removed;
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
