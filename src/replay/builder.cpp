#include "src/replay/builder.hpp"

#include <algorithm>
#include <utility>

#include "src/replay/csv.hpp"
#include "src/replay/errors.hpp"

namespace cistern::replay {

namespace {

// Doubling a long list would need room for it twice, so it grows early, to its share of the file.
template <typename Item>
void make_room(std::vector<Item> &list, const Record &record) {
    if (list.size() < list.capacity() || list.size() < 65536 || record.line_count <= record.line)
        return;
    list.reserve(std::max(list.size() * record.line_count / record.line, list.size()) / 4 * 5);
}

}  // namespace

TraceBuilder::TraceBuilder(const std::string &name, bool keeps_steps,
                           std::optional<RecordedPool> recorded)
    : keeps_steps_(keeps_steps) {
    trace_.name = name;
    trace_.recorded = std::move(recorded);
}

void TraceBuilder::refuse(const Record &record, const std::string &cause) const {
    throw BadInput(at_line(trace_.name, record.line, cause));
}

uint32_t TraceBuilder::take_slot() {
    if (idle_slots_.empty()) return static_cast<uint32_t>(trace_.slot_count++);
    const uint32_t slot = idle_slots_.back();
    idle_slots_.pop_back();
    return slot;
}

uint16_t TraceBuilder::partition_of(const Record &record) {
    if (record.partition == 0) return 0;
    const uint16_t number =
        partitions_.try_emplace(record.partition, static_cast<uint16_t>(partitions_.size() + 1))
            .first->second;
    if (number == 0) refuse(record, "a pool may have at most 65535 partitions");
    return number;
}

void TraceBuilder::add(const Record &record, Action action, uint32_t slot, size_t size) {
    const uint16_t stream =
        streams_.try_emplace(record.stream, static_cast<uint16_t>(streams_.size())).first->second;
    if (streams_.size() > max_trace_streams) {
        refuse(record, "a trace may use at most " + std::to_string(max_trace_streams) + " streams");
    }
    make_room(trace_.events, record);
    trace_.events.push_back({size, slot, static_cast<uint32_t>(record.line), stream, action,
                             record.alignment_shift, partition_of(record)});
    add_step(record, action == Action::free ? Step::Kind::free : Step::Kind::allocate, slot, size);
}

void TraceBuilder::add_step(const Record &record, Step::Kind kind, uint32_t slot, size_t size) {
    if (trace_.has_held_bytes()) {
        size_t &peak_bytes = *trace_.recorded->peak_held_bytes;
        peak_bytes = std::max(peak_bytes, record.held_bytes);
    }
    if (!keeps_steps_) return;
    make_room(trace_.steps, record);
    trace_.steps.push_back({record.seconds, record.held_bytes, record.address, size, slot, 0,
                            static_cast<uint32_t>(record.line), record.stack & 0xffffff, kind});
}

TraceBuilder::LiveBlocks::iterator TraceBuilder::find_live(const Record &record,
                                                           const char *action) {
    const auto live = live_.find(record.pointer);
    if (live != live_.end() && live->second.action == Action::allocate) return live;
    refuse(record, std::string{action} + " of " + quote(record.pointer_text) +
                       ", which is not live: it was never allocated, or is freed already");
}

void TraceBuilder::allocate(const Record &record) {
    if (record.pointer.empty()) {
        if (record.size == 0) return add(record, Action::allocate, 0, 0);
        refuse(record, "a block of " + std::to_string(record.size) +
                           " bytes has a null pointer; a failed call is \"allocate failure\"");
    }
    if (const auto live = live_.find(record.pointer);
        live != live_.end() && live->second.action == Action::allocate) {
        refuse(record, "allocate of " + quote(record.pointer_text) +
                           ", which is still live from line " + std::to_string(live->second.line));
    }
    if (record.size > SIZE_MAX - live_bytes_) {
        refuse(record, "the sizes of the live blocks add up to more than 64 bits can hold");
    }
    live_bytes_ += record.size;
    trace_.peak_requested_bytes = std::max(trace_.peak_requested_bytes, live_bytes_);
    add(record, Action::allocate, take_slot(), record.size);
    live_.insert_or_assign(record.pointer, trace_.events.back());
}

void TraceBuilder::release(const Record &record) {
    if (record.pointer.empty()) return add(record, Action::free, 0, 0);
    if (may_start_late() &&
        live_.try_emplace(record.pointer, Event{.action = Action::free}).second) {
        ++trace_.unpaired_frees;
        return;
    }
    const auto live = find_live(record, "free");
    const Event block = live->second;
    if (record.size != 0 && record.size != block.size) {
        refuse(record, "free of " + quote(record.pointer_text) + " gives the size " +
                           std::to_string(record.size) + ", but line " +
                           std::to_string(block.line) + " gave " + std::to_string(block.size));
    }
    live->second.action = Action::free;
    if (!may_start_late()) live_.erase(live);
    live_bytes_ -= block.size;
    idle_slots_.push_back(block.slot);
    add(record, Action::free, block.slot, block.size);
}

void TraceBuilder::release_partition(const Record &record) {
    add(record, Action::free, 0, 0);
}

void TraceBuilder::set_label(const Record &record, const std::string &label) {
    add_step(record, Step::Kind::label, find_live(record, "label")->second.slot, 0);
    if (!keeps_steps_) return;
    const auto [known, is_new] = labels_.try_emplace(label, static_cast<uint32_t>(labels_.size()));
    if (is_new) trace_.labels.push_back(label);
    trace_.steps.back().label = known->second;
}

Trace TraceBuilder::finish() && {
    for (auto &[pointer, block] : live_) {
        if (std::exchange(block.action, Action::free) == Action::free) continue;
        block.partition = 0;
        trace_.closing_frees.push_back(block);
    }
    // The map's order depends on how the pointers are spelled, and the replay must not.
    std::ranges::sort(trace_.closing_frees, std::ranges::greater{}, &Event::line);
    for (const auto &[given, number] : partitions_)
        trace_.closing_frees.push_back({.action = Action::free, .partition = number});
    trace_.stream_count = streams_.size();
    return std::move(trace_);
}

}  // namespace cistern::replay
