#include "pools/heap/streams/pending_blocks.hpp"

namespace cistern::heap {

namespace {

// Spilled memory is kept out of the lanes, so that it is used only while nothing else is left.
bool can_join_lane(const Block &block) {
    return block.span != nullptr && block.span->range->kind != Range::Kind::spill;
}

}  // namespace

cistern_status PendingBlocks::record(const Block &block, Lane &lane) {
    Dependency *first = recorded_.find(block.address());
    for (const Dependency *use = first; use != nullptr; use = use->next) {
        if (use->lane == &lane) return CISTERN_OK;
    }
    CISTERN_TRY(recorded_.prepare());
    auto *use = kit::create<Dependency>(config_.services, &lane, Tag{0}, first);
    if (use == nullptr) return CISTERN_OUT_OF_MEMORY;
    recorded_.set(block.address(), use);
    ++lane.recorded_uses;
    if (block.span != nullptr) {
        block.span->needs_slow_free = true;
    } else {
        block.slot.slab->set_state(block.slot.index, SlotState::live_with_recorded_streams);
    }
    return CISTERN_OK;
}

// A list has each lane once.
cistern_status PendingBlocks::depend(Dependency *&list, Lane &lane, Tag tag) {
    if (lane.timeline.has_passed(tag)) return CISTERN_OK;
    for (Dependency *known = list; known != nullptr; known = known->next) {
        if (known->lane != &lane) continue;
        known->tag = std::max(known->tag, tag);
        return CISTERN_OK;
    }
    auto *dependency = kit::create<Dependency>(config_.services, &lane, tag, list);
    if (dependency == nullptr) return CISTERN_OUT_OF_MEMORY;
    list = dependency;
    return CISTERN_OK;
}

// What a small block inherited needs no entry: its slot goes back behind its slab's lane.
cistern_status PendingBlocks::gather(const Block &block, const Requester &freer,
                                     Dependency *&list) {
    if (block.span != nullptr) CISTERN_TRY(depend(list, *block.span->lane, block.span->tag));
    CISTERN_TRY(depend(list, freer.lane, freer.lane.timeline.tag_of_frees()));
    for (Dependency *use = recorded_.find(block.address()); use != nullptr; use = use->next) {
        Lane &lane = *use->lane;
        if (&lane != &freer.lane)
            CISTERN_TRY(depend(list, lane, lane.timeline.tag_of_queued_work()));
    }
    return CISTERN_OK;
}

bool PendingBlocks::is_recorded_in_graph(const Span &block) const {
    const Dependency *use = block.needs_slow_free ? recorded_.find(block.base) : nullptr;
    while (use != nullptr && use->lane->capture == nullptr) use = use->next;
    return use != nullptr;
}

void PendingBlocks::forget_recorded(const Block &block) {
    Dependency *uses = recorded_.find(block.address());
    if (uses == nullptr) return;
    recorded_.erase(block.address());
    for (const Dependency *use = uses; use != nullptr; use = use->next) --use->lane->recorded_uses;
    drop_all(uses);
}

cistern_status PendingBlocks::free(const Block &block, const Requester &freer) {
    auto *entry = kit::create<Entry>(config_.services, block);
    if (entry == nullptr) return CISTERN_OUT_OF_MEMORY;
    if (const cistern_status status = gather(block, freer, entry->dependencies);
        status != CISTERN_OK) {
        drop_all(entry->dependencies);
        kit::destroy(config_.services, entry);
        return status;
    }
    forget_recorded(block);
    if (Span *span = block.span) {
        span->range->index.remove_block(span);
        span->needs_slow_free = false;
        span->state = SpanState::pending;
    } else {
        block.slot.slab->set_state(block.slot.index, SlotState::idle);
        ++small_blocks_;
        slabs_.pending_bytes += block.size();
    }
    entries_.push(entry);
    ++blocks_;
    bytes_ += block.size();

    const Dependency *only = entry->dependencies;
    if (only == nullptr) {
        finish(entry, host_lane_, 0);
    } else if (only->next == nullptr && can_join_lane(block) &&
               can_rejoin(*block.span, *only->lane) &&
               (only->lane->capture == nullptr || only->lane == &freer.lane)) {
        finish(entry, *only->lane, only->tag);
    }
    return CISTERN_OK;
}

// A large block goes to the lane, and a small one to its slab.
void PendingBlocks::finish(Entry *entry, Lane &lane, Tag tag) {
    const Block block = entry->block;
    --blocks_;
    bytes_ -= block.size();
    entries_.remove(entry);
    drop_all(entry->dependencies);
    kit::destroy(config_.services, entry);
    if (block.span == nullptr) {
        --small_blocks_;
        slabs_.pending_bytes -= block.size();
        slabs_.give_back(block.slot);
    } else if (block.span->range->kind == Range::Kind::aliases) {
        aliases_.release(block.span, lane, tag);
    } else {
        spans_.release(block.span, lane, tag, can_join_lane(block) ? lane.bins : spilled_);
    }
}

void PendingBlocks::collect() {
    for (Entry *entry : entries_) {
        drop_passed(entry->dependencies);
        if (entry->dependencies == nullptr) finish(entry, host_lane_, 0);
    }
    next_collect_count_ = std::max(least_collect_count, 2 * blocks_);
}

void PendingBlocks::return_to_graph(const Capture &capture) {
    const auto is_own = [&](const Lane &other, Tag tag) {
        return other.capture == &capture && !other.timeline.has_passed(tag);
    };
    for (Entry *entry : entries_) {
        drop_passed(entry->dependencies);
        const Dependency *foreign = entry->dependencies;
        while (foreign != nullptr && is_own(*foreign->lane, foreign->tag)) foreign = foreign->next;
        const Block &block = entry->block;
        if (foreign == nullptr && can_join_lane(block) &&
            is_own(*block.span->lane, block.span->tag))
            finish(entry, *block.span->lane, block.span->tag);
    }
}

void PendingBlocks::abandon() {
    for (Entry *entry : entries_) finish(entry, host_lane_, 0);
}

cistern_status PendingBlocks::adopt(const Requester &requester, size_t least_bytes, bool &adopted) {
    adopted = false;
    Entry *chosen = nullptr;
    for (Entry *entry : entries_) {
        const Dependency *blocker = entry->dependencies;
        while (blocker != nullptr && requester.can_follow(*blocker->lane, blocker->tag))
            blocker = blocker->next;
        const Block &offered = entry->block;
        if (blocker != nullptr || !can_join_lane(offered) || offered.size() < least_bytes) continue;
        if (chosen == nullptr || offered.size() < chosen->block.size()) chosen = entry;
    }
    if (chosen == nullptr) return CISTERN_OK;
    FenceJoin join = requester.join();
    for (const Dependency *next = chosen->dependencies; next != nullptr; next = next->next)
        CISTERN_TRY(join.follow(next->lane->timeline, next->tag));
    Tag tag = 0;
    CISTERN_TRY(join.finish(tag));
    finish(chosen, requester.lane, tag);
    adopted = true;
    return CISTERN_OK;
}

bool PendingBlocks::waits_for_graph(const Entry &entry) {
    const Dependency *next = entry.dependencies;
    while (next != nullptr &&
           (next->lane->capture == nullptr || next->lane->timeline.has_passed(next->tag)))
        next = next->next;
    return next != nullptr;
}

size_t PendingBlocks::bytes_behind(const Lane &lane) const {
    size_t bytes = 0;
    for (const Entry *entry : entries_) {
        for (const Dependency *next = entry->dependencies; next != nullptr; next = next->next) {
            if (next->lane == &lane) bytes += entry->block.size();
        }
    }
    return bytes;
}

size_t PendingBlocks::large_graph_bytes() const {
    size_t bytes = 0;
    visit_kept_for_graphs([&](const Block &block) {
        if (block.span != nullptr) bytes += block.size();
    });
    return bytes;
}

void PendingBlocks::drop_passed(Dependency *&list) {
    for (Dependency **link = &list; *link != nullptr;) {
        if ((*link)->lane->timeline.has_passed((*link)->tag)) {
            kit::destroy(config_.services, std::exchange(*link, (*link)->next));
        } else {
            link = &(*link)->next;
        }
    }
}

void PendingBlocks::drop_all(Dependency *list) {
    while (list != nullptr) kit::destroy(config_.services, std::exchange(list, list->next));
}

}  // namespace cistern::heap
