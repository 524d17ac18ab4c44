// Blocks that fit in no hole, made from the idle pages of several.
//
// An alias maps such pages side by side at new addresses, while they stay mapped at home. For as
// long as a block lives in the alias, the spans behind it are lent: taken as a block's would be,
// so its owner inherits their fences, and no work has to finish first. An alias outlasts its block.
// When its pages are idle again it serves another, with no call to the driver.
#pragma once

#include "pools/heap/pages/backing.hpp"
#include "pools/heap/pages/holes.hpp"

namespace cistern::heap {

class Aliases : support::Immovable {
public:
    Aliases(const Config &config, Spans &spans, Backing &backing)
        : config_{config}, spans_{spans}, backing_{backing} {}

    [[nodiscard]] bool empty() const { return aliases_.empty(); }

    // A block's span, from an alias whose pages are in the holes; null if there is none.
    cistern_status reuse(const Holes &holes, const Request &request, const Requester &requester,
                         Span *&span);

    // The same from a new alias. The holes can be stitched to that size.
    cistern_status create(Holes &holes, const Request &request, const Requester &requester,
                          Span *&span);

    // The same at an address that the requester's lane was last to use, if the spans behind it are
    // all that lane's.
    cistern_status restore(uintptr_t address, size_t size, const Requester &requester, Span *&span);

    // Frees the spans behind an alias's block.
    void release(Span *span, Lane &lane, Tag tag);

    // Unmaps all that no block or pending work needs, so that the pages can go back to the
    // provider.
    cistern_status unmap_unused();

    // Whether enough are idle that the oldest should go, once their work is seen to have passed.
    [[nodiscard]] bool is_crowded() const;

    // Those that stay until a graph or a partition is released.
    [[nodiscard]] size_t graphs_count() const;

    // Calls visit on the span of each alias that holds a block, live or pending.
    template <typename Visit>
    void visit_blocks(Visit visit) const {
        for (Alias *alias : aliases_) {
            if (alias->lent != nullptr) visit(static_cast<Span *>(alias));
        }
    }

    // The spans behind such a block, chained by next.
    static const Span *lent_to(const Span &block) { return static_cast<const Alias &>(block).lent; }

    // The mappings stay unless is_idle.
    void close(bool is_idle);

private:
    // The Span is its block, and is in no range's list. While the alias is idle, that span's lane
    // and tag are the last work through these addresses.
    struct Alias : Span {
        Span *extent = nullptr;
        support::Array<Strip> strips;
        Span *lent = nullptr;  // chained by next; null while it is idle
        bool is_whole = false;
        uint64_t last_use = 0;

        [[nodiscard]] bool is_graphs() const {
            return lane->capture != nullptr && !lane->timeline.has_passed(tag);
        }
        [[nodiscard]] bool overlaps_itself(size_t offset, size_t bytes) const;
    };

    static bool find_room(const Alias &alias, const Holes &holes, const Request &request,
                          size_t &offset);
    // With no holes, it looks in the requester's lane, and is CISTERN_BUSY if a part is not there.
    cistern_status lend(Alias &alias, const Holes *holes, size_t offset, size_t size,
                        const Requester &requester);
    void return_lent(Alias &alias, Lane *lane, Tag tag);

    cistern_status open(Alias &alias);
    cistern_status map_strip(Range &range, uintptr_t address, const Strip &strip);
    cistern_status unmap_between(Alias &alias, uintptr_t from, uintptr_t to);
    // Whether no earlier work and no pin needs its mappings. Its own block may.
    [[nodiscard]] bool is_unused(const Alias &alias) const;
    cistern_status evict_oldest();
    cistern_status drop(Alias *alias);
    void forget(Alias *alias);

    const Config &config_;
    Spans &spans_;
    Backing &backing_;
    FreeBins vacant_;
    support::Array<Alias *> aliases_;  // oldest first

    uint64_t uses_ = 0;
};

}  // namespace cistern::heap
