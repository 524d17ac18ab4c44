// What a forked child gets of its parent's imports: the host memory that is open, and no more.
//
// The parent may close at once, so it takes the child's seats before the fork. If it cannot, the
// child does not get that memory.
#include "src/sharing/importing/imports.hpp"

namespace cistern::sharing {

void Imports::before_fork() {
    const auto serves_child = [](const Import &import) {
        return import.share.kind == CISTERN_MEMORY_HOST && !import.is_spent;
    };
    visit_open([&](Import &import) {
        if (!serves_child(import)) return;
        Peer &peer = *import.peer;
        const auto fill = [&](Seat &seat) {
            seat.set_used_count(peer.place_count());
            visit_open([&](const Import &each) {
                if (each.peer == &peer && serves_child(each))
                    seat.mark(each.place, Mark::of(each.share.stamp, true),
                              std::memory_order_release);
            });
        };
        const bool needs_seat = peer.table->lifeline.is_held();
        if (needs_seat && !peer.childs_seat.is_taken() &&
            peer.childs_seat.take(peer.seat.socket(), fill) != 0)
            return;
        import.is_lent = import.mapping.set_lent(true);
    });
}

void Imports::after_fork_in_parent() {
    visit_open([](Import &import) {
        if (std::exchange(import.is_lent, false)) import.mapping.set_lent(false);
        import.peer->childs_seat.leave();
    });
}

// The records of what is lost go at the next sweep, which may use malloc.
void Imports::after_fork_in_child() {
    Peers::forked();
    for (Imports *self = first_; self != nullptr; self = self->next_) {
        self->users_ = self->open_.size() + self->idle_.size();
        for (ImportList *list : {&self->open_, &self->idle_}) {
            for (Import &import : *list) {
                ++import.peer->imports;
                if (std::exchange(import.is_lent, false)) {
                    import.mapping.set_lent(false);
                    continue;
                }
                import.is_spent = true;
                if (import.mapping.is_of_files()) self->remove_range(import);
                import.mapping.lose(import.opens != 0);
            }
        }
    }
}

}  // namespace cistern::sharing
