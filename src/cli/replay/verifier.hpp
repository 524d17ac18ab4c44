// Watches a pass: live blocks must not overlap, and what is written to them must survive.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "src/cli/handles.hpp"
#include "src/replay/trace.hpp"
#include "src/support/immovable.hpp"

namespace cistern::cli {

using replay::Event, replay::Trace;

// Marks are written on the stream of the allocation and copied out on the stream of the free, with
// no wait for either. So a pool that reuses a block out of stream order loses a mark.
class Verifier : support::Immovable {
public:
    Verifier(const Trace &trace, cistern_pool *pool, std::span<void *const> streams);
    ~Verifier();

    void after_allocate(const Event &event, void *block);
    void before_free(const Event &event, void *block);

    // Waits for the marks that are on their way out, and compares them.
    void flush();

    [[nodiscard]] size_t checked_marks() const { return checked_marks_; }

private:
    struct LiveBlock {
        Event allocation;
        uint64_t serial;
    };

    struct Mark {
        size_t offset;
        size_t length;   // at most sizeof value
        uint32_t value;  // one byte four times, unless the mark is a whole aligned word
        uint32_t line;   // of the block's allocation
    };

    static std::vector<Mark> marks_of(const std::byte *base, const LiveBlock &block);
    [[noreturn]] void refuse(uint32_t line, const std::string &cause) const;
    void refuse_overlap(const Event &event, const std::byte *base) const;
    void check_at(uint32_t line, cistern_status status) const;

    const Trace &trace_;
    cistern_pool *pool_;
    std::span<void *const> streams_;
    std::map<const std::byte *, LiveBlock> live_;
    uint64_t next_serial_ = 0;

    // Marks gather in memory of the pool's own kind, since a copy from a device to the host would
    // wait for its stream. It is another pool's, so that it adds nothing to the held bytes.
    Pool staging_pool_;
    Block staging_;
    std::vector<Mark> staged_;
    size_t checked_marks_ = 0;
};

}  // namespace cistern::cli
