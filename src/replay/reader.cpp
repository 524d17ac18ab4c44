#include "src/replay/reader.hpp"

#include "src/replay/errors.hpp"
#include "src/replay/number.hpp"
#include "src/replay/recording.hpp"
#include "src/replay/umpire.hpp"

namespace cistern::replay {
namespace {

// A trace that Cistern did not record. Only its four columns mean anything.
TraceFile parse_log(Table &table, bool keeps_steps) {
    TraceBuilder builder{table.name(), keeps_steps, std::nullopt};
    while (table.next()) {
        if (table.action_is("allocate")) {
            builder.allocate(table.record(Action::allocate));
        } else if (table.action_is("free")) {
            builder.release(table.record(Action::free));
        } else if (table.action_is("allocate failure")) {
            // It is never played, so a size that cannot be read does no harm.
            const Number size = parse_number(table.row().cells[table.header().size]);
            builder.note_failure({.line = table.row().line, .size = size.value});
        } else {
            std::string fault = "is not allocate, free or allocate failure";
            if (table.action_is("open")) fault += "; a recording starts with \"# cistern trace 1\"";
            table.refuse_cell("Action", table.header().action, fault);
        }
    }
    TraceFile file;
    file.pools.push_back(std::move(builder).finish());
    if (file.pools[0].events.empty())
        throw BadInput(table.name() + (file.pools[0].unpaired_frees == 0
                                           ? ": no event follows the header"
                                           : ": it has only frees"));
    return file;
}

}  // namespace

TraceFile parse_trace_file(std::string bytes, const std::string &name, const ReadOptions &options) {
    const std::string text = plain_text(std::move(bytes), name);
    if (is_umpire_log(text))
        return parse_umpire_log(text, name, options.keeps_steps, options.on_progress);
    Table table{text, name, options.on_progress};
    return (table.header().recording ? parse_recording : parse_log)(table, options.keeps_steps);
}

TraceFile read_trace_file(const std::string &path, const ReadOptions &options) {
    return parse_trace_file(read_bytes(path, max_trace_bytes, options.on_progress),
                            display_name(path), options);
}

Trace parse_trace(std::string bytes, const std::string &name) {
    return std::move(parse_trace_file(std::move(bytes), name, {}).choose_playable(std::nullopt));
}

Trace read_trace(const std::string &path) {
    return std::move(read_trace_file(path, {}).choose_playable(std::nullopt));
}

}  // namespace cistern::replay
