#include "src/cli/report/summary.hpp"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "src/cli/wording.hpp"

namespace cistern::cli {
namespace {

size_t bin_of(size_t size) {
    return size == 0 ? 0 : static_cast<size_t>(std::bit_width(size - 1));
}

// Which holder each step's block has. The first groups are the bins of sizes, and the rest have
// names.
class Groups {
public:
    Groups(const TraceFile &file, const Trace &trace, names::Namer &namer)
        : of_step(trace.steps.size()) {
        std::vector<uint32_t> of_stack(file.stacks.size());
        std::vector<size_t> allocation_in(trace.slot_count);
        const auto first_group = [&](const Step &step) {
            if (step.stack == 0) return static_cast<uint32_t>(bin_of(step.size));
            uint32_t &group = of_stack[step.stack];
            return group != 0 ? group : group = named(namer.site_of(file.stacks[step.stack]));
        };
        for (size_t index = 0; index < trace.steps.size(); ++index) {
            const Step &step = trace.steps[index];
            size_t &allocation = allocation_in[step.slot];
            if (step.kind == Step::Kind::allocate) of_step[allocation = index] = first_group(step);
            if (step.kind == Step::Kind::free) of_step[index] = of_step[allocation];
            if (step.kind == Step::Kind::label)
                of_step[allocation] = step.label == 0 ? first_group(trace.steps[allocation])
                                                      : named(trace.labels[step.label]);
        }
    }

    std::vector<uint32_t> of_step;
    std::vector<const std::string *> names{SizeBins{}.size()};

private:
    uint32_t named(const std::string &name) {
        const auto [entry, is_new] =
            by_name_.try_emplace(name, static_cast<uint32_t>(names.size()));
        if (is_new) names.push_back(&entry->first);
        return entry->second;
    }

    std::unordered_map<std::string, uint32_t> by_name_;
};

// The blocks that are live after the first count steps, by address.
std::vector<LiveBlock> live_blocks(const Trace &trace, const Groups &groups, size_t count) {
    std::vector<LiveBlock> slots(trace.slot_count);
    for (size_t index = 0; index < count; ++index) {
        const Step &step = trace.steps[index];
        if (step.kind == Step::Kind::allocate)
            slots[step.slot] = {step.address, step.size, step.line, step.stack,
                                groups.of_step[index]};
        if (step.kind == Step::Kind::free) slots[step.slot] = {};
    }
    std::erase_if(slots, [](const LiveBlock &block) { return block.size == 0; });
    std::ranges::sort(slots, {}, &LiveBlock::address);
    return slots;
}

Snapshot take_snapshot(const Trace &trace, const Groups &groups, size_t count) {
    struct Tally {
        Holder holder;
        size_t least_bytes = SIZE_MAX;
        size_t most_bytes = 0;
        uint32_t place = 0;
    };
    Snapshot snapshot{live_blocks(trace, groups, count), {}};
    std::unordered_map<uint32_t, Tally> tallies;
    for (const LiveBlock &block : snapshot.blocks) {
        Tally &tally = tallies[block.group];
        tally.holder.add({.first_line = block.line, .blocks = 1, .bytes = block.size});
        if (block.size > tally.most_bytes) tally.holder.stack = block.stack;
        tally.least_bytes = std::min(tally.least_bytes, block.size);
        tally.most_bytes = std::max(tally.most_bytes, block.size);
        snapshot.bytes += block.size;
    }
    std::vector<Tally *> sorted;
    sorted.reserve(tallies.size());
    for (auto &[group, tally] : tallies) {
        const std::string least = bytes_text(tally.least_bytes);
        const std::string most = bytes_text(tally.most_bytes);
        tally.holder.is_size = groups.names[group] == nullptr;
        tally.holder.name =
            tally.holder.is_size
                ? std::string{"blocks of "}.append(least == most ? "" : least + " to ").append(most)
                : *groups.names[group];
        sorted.push_back(&tally);
    }
    std::ranges::sort(sorted, [](const Tally *left, const Tally *right) {
        return std::pair{right->holder.bytes, left->holder.first_line} <
               std::pair{left->holder.bytes, right->holder.first_line};
    });
    for (Tally *tally : sorted) {
        tally->place = static_cast<uint32_t>(snapshot.holders.size());
        snapshot.holders.push_back(std::move(tally->holder));
    }
    for (LiveBlock &block : snapshot.blocks) block.holder = tallies[block.group].place;
    return snapshot;
}

std::vector<uint8_t> colours_of(const Groups &groups, const Snapshot &peak) {
    std::vector<uint8_t> of_group(groups.names.size(), coloured_holders);
    for (const LiveBlock &block : peak.blocks)
        of_group[block.group] =
            static_cast<uint8_t>(std::min<size_t>(block.holder, coloured_holders));
    std::vector<uint8_t> colours(groups.of_step.size());
    std::ranges::transform(groups.of_step, colours.begin(),
                           [&](uint32_t group) { return of_group[group]; });
    return colours;
}

}  // namespace

Summary summarize(const TraceFile &file, const Trace &trace, names::Namer &namer) {
    Summary summary;
    size_t requested_bytes = 0;
    size_t peak_bytes = 0;
    for (size_t index = 0; index < trace.steps.size(); ++index) {
        const Step &step = trace.steps[index];
        if (step.kind == Step::Kind::allocate) {
            ++summary.allocations;
            ++summary.allocations_by_size[bin_of(step.size)];
        }
        summary.peak_held_bytes = std::max(summary.peak_held_bytes, step.held_bytes);
        requested_bytes = requested_after(step, requested_bytes);
        if (requested_bytes <= peak_bytes) continue;
        peak_bytes = requested_bytes;
        summary.peak_step = index;
    }
    const Groups groups{file, trace, namer};
    summary.peak =
        take_snapshot(trace, groups, std::min(summary.peak_step + 1, trace.steps.size()));
    summary.end = take_snapshot(trace, groups, trace.steps.size());
    summary.colours = colours_of(groups, summary.peak);
    for (const LiveBlock &block : summary.peak.blocks) {
        summary.peak_bytes_by_size[bin_of(block.size)] += block.size;
    }
    return summary;
}

}  // namespace cistern::cli
