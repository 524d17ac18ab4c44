#include "pools/heap/blocks/booths.hpp"

namespace cistern::heap {
namespace {

// A booth stays open while it serves more calls than it slows.
constexpr size_t stops_per_review = 64;

// Only the heap makes spans, or one booth would go on making what another heaps up.
constexpr size_t least_spare_spans = 32;
constexpr size_t most_spare_spans = 512;

// A miss stops every booth, for as long as a hundred calls take. That matters only to threads
// which do little but allocate, and only those are often found in their booths.
constexpr size_t calls_per_stopped_booth = 2048;
constexpr size_t most_credit = 32 * calls_per_stopped_booth;

}  // namespace

bool Booth::affords_miss() {
    const size_t cost = std::min(held_up_count * calls_per_stopped_booth, most_credit);
    if (credit < std::max(cost, calls_per_stopped_booth)) return false;
    credit -= cost;
    return true;
}

Booths::~Booths() {
    for (support::List<Booth> *booths : {&open_, &shut_}) {
        while (Booth *booth = booths->pop()) kit::destroy(config_.services, booth);
    }
}

void Booths::open(const Locked & /*locked*/, Lane &lane) {
    // An idle limit needs the heap's totals at each free.
    if (config_.idle_limit_bytes != SIZE_MAX) return;
    Booth *booth = lane.booth;
    if (booth == nullptr) {
        booth = kit::create<Booth>(config_.services, config_.services, lane);
        if (booth == nullptr) return;
        shut_.push(booth);
        lane.booth = booth;
    }
    // A thread may be looking into a shut one, or may have been at a fork.
    if (lane.has_open_booth || !booth->lock.try_lock()) return;
    lane.has_open_booth = true;
    booth->credit = most_credit;
    lane.skipped.resume();
    shut_.remove(booth);
    open_.push(booth);
    even_out_spare(*booth, least_spare_spans, most_spare_spans);
    lock_.admit(this);
}

void Booths::even_out_spare(Booth &booth, size_t least, size_t most) {
    while (booth.spans.spare_count() > most) booth.spans.give_spare_to(spans_);
    while (booth.spans.spare_count() < least && spans_.prepare() == CISTERN_OK)
        spans_.give_spare_to(booth.spans);
}

// It is not known whether the booths' peaks came together, so the statistics count them as if
// they had, and the budget as if they had not.
void Booths::stop() {
    LargeTally sum;
    ptrdiff_t most_bytes = 0;
    bool was_any_in_use = false;
    size_t count = 0;
    for (Booth *booth : open_) {
        ++count;
        if (booth->lock.try_lock()) continue;
        was_any_in_use = true;
        booth->lock.lock();
    }
    for (Booth *booth : open_) {
        booth->held_up_count = was_any_in_use ? count : 0;
        while (Lane *lane = booth->spans.take_changed()) spans_.note_change(*lane);
        const LargeTally tally = booth->large.take_tally();
        sum.add_counts(tally);
        sum.peak_bytes = std::max(sum.peak_bytes, tally.peak_bytes);
        most_bytes += tally.peak_bytes;
        booth->calls += tally.handed_out + tally.gone;
        booth->credit = std::min(most_credit, booth->credit + tally.handed_out + tally.gone);
        if (++booth->stops % stops_per_review != 0 ||
            std::exchange(booth->calls, 0) >= stops_per_review) {
            even_out_spare(*booth, least_spare_spans, most_spare_spans);
            continue;
        }
        even_out_spare(*booth, 0, 0);
        booth->lane.has_open_booth = false;
        booth->lock.unlock();
        open_.remove(booth);
        shut_.push(booth);
    }
    if (sum.handed_out + sum.gone != 0) caches_.note_peak_with(static_cast<size_t>(most_bytes));
    large_.add(sum);
    if (open_.empty()) lock_.admit(nullptr);
}

void Booths::restart() {
    for (Booth *booth : open_) booth->lock.unlock();
}

}  // namespace cistern::heap
