#include "src/replay/recording.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <map>

#include "src/replay/errors.hpp"
#include "src/replay/number.hpp"

namespace cistern::replay {
namespace {

constexpr size_t most_stacks = size_t{1} << 24;

class RecordingParser {
public:
    RecordingParser(Table &table, bool keeps_steps)
        : table_(table), columns_(table.header().recording.value()), keeps_steps_(keeps_steps) {}

    TraceFile parse() && {
        while (table_.next()) parse_row();
        if (pools_.empty()) {
            throw BadInput(table_.name() + ": no pool was opened " +
                           (file_.stop_reason ? "before the recording stopped" : "in the program"));
        }
        for (auto &[number, builder] : pools_) file_.pools.push_back(std::move(builder).finish());
        return std::move(file_);
    }

private:
    void parse_row() {
        if (file_.stop_reason) table_.refuse("this row follows the stop of the recording");
        const Row &row = table_.row();
        if (table_.action_is("allocate")) {
            Record record = stamped(table_.record(Action::allocate));
            record.alignment_shift = alignment_shift();
            record.stack = stack();
            record.partition = partition();
            pool().allocate(record);
        } else if (table_.action_is("free")) {
            pool().release(stamped(table_.record(Action::free)));
        } else if (table_.action_is("allocate failure")) {
            const size_t size = table_.number("Size", table_.header().size);
            pool().note_failure(stamped({.line = row.line, .size = size, .stack = stack()}));
        } else if (table_.action_is("label")) {
            Record record{.line = row.line, .pointer_text = row.cells[table_.header().pointer]};
            record.set_address(table_.address());
            pool().set_label(stamped(record), row.exact_cell);
        } else if (table_.action_is("open")) {
            open().note_held(stamped({.line = row.line}));
        } else if (table_.action_is("hold") && partition() != 0) {
            pool().release_partition(stamped({.line = row.line, .partition = partition()}));
        } else if (table_.action_is("hold") || table_.action_is("close")) {
            pool().note_held(stamped({.line = row.line}));
        } else if (table_.action_is("stop")) {
            file_.stop_reason = row.exact_cell;
        } else {
            table_.refuse_cell("Action", table_.header().action,
                               "is not open, allocate, allocate failure, label, free, hold, close "
                               "or stop");
        }
    }

    TraceBuilder &open() {
        const uint64_t number = table_.number("Pool", columns_.pool);
        if (number == 0) table_.refuse("pools are numbered from 1");
        if (pools_.contains(number)) {
            table_.refuse("pool " + std::to_string(number) +
                          " is opened a second time; two recordings cannot be joined");
        }
        if (pools_.size() == max_trace_pools) {
            table_.refuse("a trace may open at most " + std::to_string(max_trace_pools) + " pools");
        }
        const RecordedPool recorded{number, table_.row().exact_cell, 0};
        return pools_.try_emplace(number, table_.name(), keeps_steps_, recorded).first->second;
    }

    TraceBuilder &pool() {
        const auto found = pools_.find(table_.number("Pool", columns_.pool));
        if (found == pools_.end()) table_.refuse_cell("Pool", columns_.pool, "was never opened");
        return found->second;
    }

    Record stamped(Record record) {
        // A thread may read the clock, and write its row only after another's.
        latest_seconds_ = std::max(latest_seconds_, seconds());
        record.seconds = latest_seconds_;
        record.held_bytes = table_.number("Held", columns_.held);
        return record;
    }

    // A spreadsheet may have made the point a comma, or written "1E-05".
    double seconds() {
        constexpr double most_seconds = 1e12;
        std::string text{table_.row().cells[columns_.seconds]};
        std::replace(text.begin(), text.end(), ',', '.');
        char *end = nullptr;
        const double value = std::strtod(text.c_str(), &end);
        const bool in_range = value >= 0 && value < most_seconds;
        if (text.empty() || *end != '\0' || !in_range) {
            table_.refuse_cell("Seconds", columns_.seconds, "is not a number of seconds");
        }
        return value;
    }

    uint64_t partition() {
        const bool has_one = columns_.partition && !table_.row().cells[*columns_.partition].empty();
        return has_one ? table_.number("Partition", *columns_.partition) : 0;
    }

    // Its number, and at its first use the frames. One whose first use was cut from the file has
    // none.
    uint32_t stack() {
        const std::string_view cell =
            columns_.stack && keeps_steps_ ? table_.row().cells[*columns_.stack] : "";
        const size_t frames = cell.find_first_of("#@") == std::string_view::npos
                                  ? cell.size()
                                  : std::min(cell.find(' '), cell.size());
        const uint64_t number = parse_number(cell.substr(0, frames)).value;
        if (frames != cell.size() && file_.stacks.size() < most_stacks) {
            stacks_[number] = static_cast<uint32_t>(file_.stacks.size());
            file_.stacks.emplace_back(cell.substr(frames + 1));
        }
        const auto found = stacks_.find(number);
        return found == stacks_.end() ? 0 : found->second;
    }

    uint8_t alignment_shift() {
        if (table_.row().cells[columns_.alignment].empty()) return 0;
        const uint64_t alignment = table_.number("Alignment", columns_.alignment);
        if (alignment == 0) return 0;
        if (!std::has_single_bit(alignment)) {
            table_.refuse_cell("Alignment", columns_.alignment, "is not a power of two");
        }
        return static_cast<uint8_t>(std::countr_zero(alignment));
    }

    Table &table_;
    RecordingColumns columns_;
    bool keeps_steps_;
    std::map<uint64_t, TraceBuilder> pools_;
    std::unordered_map<uint64_t, uint32_t> stacks_;
    TraceFile file_;
    double latest_seconds_ = 0;
};

}  // namespace

TraceFile parse_recording(Table &table, bool keeps_steps) {
    return RecordingParser{table, keeps_steps}.parse();
}

}  // namespace cistern::replay
