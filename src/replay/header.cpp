#include "src/replay/header.hpp"

#include <algorithm>

#include "src/replay/errors.hpp"

namespace cistern::replay {
namespace {

constexpr std::string_view required_columns[] = {"action", "pointer", "size"};
constexpr std::string_view delimiters = ",;\t|";
constexpr std::string_view expected =
    "a trace starts with a row that names the columns Action, Pointer, Size and Stream";

size_t count_cells(const Row &row, std::string_view word) {
    const auto is_it = [&](std::string_view cell) { return is_word(cell, word); };
    return static_cast<size_t>(std::ranges::count_if(row.cells, is_it));
}

std::optional<size_t> find_column(const Row &row, std::string_view word, const std::string &name) {
    for (size_t index = 0; index < row.cells.size(); ++index) {
        if (!is_word(row.cells[index], word)) continue;
        if (count_cells(row, word) == 1) return index;
        throw BadInput(at_line(
            name, row.line, "two columns are named " + quote(row.cells[index]) + "; remove one"));
    }
    return std::nullopt;
}

RecordingColumns find_recording_columns(const Row &row, const std::string &name) {
    const auto column = [&](std::string_view word) {
        if (const auto found = find_column(row, word, name)) return *found;
        throw BadInput(at_line(name, row.line,
                               "no column is named " + quote(word) + ", which a recording needs"));
    };
    return {column("seconds"),
            column("alignment"),
            column("pool"),
            column("held"),
            column("label"),
            find_column(row, "stack", name),
            find_column(row, "partition", name)};
}

Header read_header(const Row &row, const RowReader &rows, const std::string &name,
                   bool is_recording) {
    const auto column = [&](std::string_view word) { return find_column(row, word, name); };
    Header header{column("action").value(), column("pointer").value(), column("size").value(),
                  column("stream"),         row.filled_width(),        rows};
    if (is_recording) {
        header.recording = find_recording_columns(row, name);
        header.rows.keep_exact(header.recording->label);
    }
    return header;
}

// The version in "# cistern trace 1", which a spreadsheet may have quoted and padded with cells.
std::optional<std::string_view> recording_version(std::string_view line) {
    constexpr std::string_view start = "# cistern trace ";
    constexpr std::string_view padding = " \t,;|\"\xc2\xa0";
    line.remove_prefix(std::min(line.find_first_not_of(padding), line.size()));
    line = line.substr(0, line.find_last_not_of(padding) + 1);
    if (!is_word(line.substr(0, start.size()), start)) return std::nullopt;
    line.remove_prefix(start.size());
    if (line.find_first_not_of("0123456789.") != std::string_view::npos) return std::nullopt;
    return line;
}

std::vector<std::string_view> missing_columns(const Row &row) {
    std::vector<std::string_view> missing;
    for (const std::string_view word : required_columns) {
        if (count_cells(row, word) == 0) missing.push_back(word);
    }
    return missing;
}

bool is_event(const Row &row) {
    return row.cells.size() >= std::size(required_columns) &&
           count_cells(row, "allocate") + count_cells(row, "free") > 0;
}

}  // namespace

Header find_header(std::string_view text, const std::string &name) {
    if (text.find_first_not_of(" \t\n") == std::string_view::npos) {
        throw BadInput(name + ": the file is empty; " + std::string{expected});
    }
    std::string near_miss;
    const auto refuse = [&](size_t line, const std::string &cause) {
        return BadInput((near_miss.empty() ? at_line(name, line, cause) : near_miss) + "; " +
                        std::string{expected});
    };
    Row row;
    bool is_recording = false;
    // Line by line, so that a stray quote in a title cannot swallow the header.
    for (size_t line = 1; !text.empty(); ++line) {
        const std::string_view candidate = text.substr(0, text.find('\n'));
        text.remove_prefix(std::min(candidate.size() + 1, text.size()));
        if (const auto version = recording_version(candidate)) {
            is_recording = true;
            if (version == "1") continue;
            throw BadInput(
                at_line(name, line,
                        "this recording has format version " + quote(*version) +
                            ", and this release reads only version 1; use a later Cistern"));
        }
        for (const char delimiter : delimiters) {
            if (!RowReader{candidate, delimiter, line}.next(row)) continue;
            const std::vector<std::string_view> missing = missing_columns(row);
            if (missing.empty()) {
                return read_header(row, {text, delimiter, line + 1}, name, is_recording);
            }
            if (is_event(row)) throw refuse(line, "this event has no header above it");
            if (missing.size() == 1) {
                near_miss = at_line(name, line, "no column is named " + quote(missing[0]));
            }
        }
    }
    throw refuse(1, "found no header");
}

}  // namespace cistern::replay
