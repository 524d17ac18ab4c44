// What a report says of one pool, worked out from its steps.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "src/names/namer.hpp"
#include "src/replay/trace.hpp"

namespace cistern::cli {

using replay::Step, replay::Trace, replay::TraceFile;

// This many of the largest holders at the peak have a colour of their own.
constexpr size_t coloured_holders = 7;

struct LiveBlock {
    uint64_t address = 0;
    size_t size = 0;
    uint32_t line = 0;  // of its allocation
    uint32_t stack = 0;
    uint32_t group = 0;   // the same for all the blocks of its holder
    uint32_t holder = 0;  // its place among the snapshot's
};

// The blocks with one last label; or else from one call site; or else of one doubling of size.
struct Holder {
    std::string name{};
    bool is_size = false;
    uint32_t stack = 0;  // of its largest block
    uint32_t first_line = UINT32_MAX;
    size_t blocks = 0;
    size_t bytes = 0;

    void add(const Holder &other) {
        first_line = std::min(first_line, other.first_line);
        blocks += other.blocks;
        bytes += other.bytes;
    }
};

// The blocks that were live at one step.
struct Snapshot {
    std::vector<LiveBlock> blocks;  // by address
    std::vector<Holder> holders;    // the largest first
    size_t bytes = 0;
};

// Bin n is for the sizes above 2^(n-1), up to 2^n.
using SizeBins = std::array<size_t, 65>;

struct Summary {
    size_t allocations = 0;
    size_t peak_held_bytes = 0;
    size_t peak_step = 0;  // the first at which the most was requested
    Snapshot peak;
    Snapshot end;
    std::vector<uint8_t> colours;  // of each step's block
    SizeBins allocations_by_size{};
    SizeBins peak_bytes_by_size{};
};

Summary summarize(const TraceFile &file, const Trace &trace, names::Namer &namer);

// The bytes that are requested after a step, from those before it.
inline size_t requested_after(const Step &step, size_t before_bytes) {
    if (step.kind == Step::Kind::allocate) return before_bytes + step.size;
    return step.kind == Step::Kind::free ? before_bytes - step.size : before_bytes;
}

}  // namespace cistern::cli
