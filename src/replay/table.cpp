#include "src/replay/table.hpp"

#include <algorithm>
#include <cctype>

#include "src/replay/errors.hpp"
#include "src/replay/number.hpp"

namespace cistern::replay {
namespace {

constexpr size_t rows_between_reports = 4096;

bool is_null(std::string_view cell) {
    return is_word(cell, "(nil)") || is_word(cell, "nullptr");
}

// A pointer only names its block, so a word will do, as will hexadecimal without its "0x".
bool is_name(std::string_view cell) {
    const auto in_name = [](unsigned char each) { return std::isalnum(each) != 0 || each == '_'; };
    return !is_word(cell.substr(0, 2), "0x") && std::all_of(cell.begin(), cell.end(), in_name) &&
           cell.find_first_not_of("0123456789") != std::string_view::npos;
}

}  // namespace

Table::Table(std::string_view text, const std::string &name, const ReadProgress &on_progress)
    : name_(name),
      on_progress_(on_progress),
      total_bytes_(text.size()),
      line_count_(static_cast<size_t>(std::ranges::count(text, '\n'))),
      header_(find_header(text, name)),
      rows_(header_.rows) {}

bool Table::next() {
    while (rows_.next(row_)) {
        if (++row_count_ % rows_between_reports == 0 && on_progress_) {
            on_progress_("parsing", total_bytes_ - rows_.bytes_left(), total_bytes_);
        }
        if (row_.damage != nullptr) refuse(row_.damage);
        if (is_filler()) continue;
        check_width();
        return true;
    }
    return false;
}

void Table::refuse(const std::string &cause) const {
    throw BadInput(at_line(name_, row_.line, cause));
}

void Table::refuse_cell(const char *title, size_t column, const std::string &fault) const {
    refuse(std::string{title} + " " + quote(row_.cells[column]) + " " + fault);
}

// A blank row, a comment, or the header again where two files were joined.
bool Table::is_filler() const {
    const size_t filled = row_.filled_width();
    if (filled == 0) return true;
    const bool is_whole = row_.cells.size() >= header_.width;
    const bool starts_with_label =
        header_.recording && header_.recording->label == 0 && is_whole && filled > 1;
    if (!starts_with_label && (row_.cells[0] == "#" || row_.cells[0].starts_with("# ")))
        return true;
    return is_whole && action_is("action") && is_word(row_.cells[header_.pointer], "pointer") &&
           is_word(row_.cells[header_.size], "size");
}

void Table::check_width() const {
    const bool cut_short = row_.cells.size() < header_.width;
    if (!cut_short && row_.filled_width() <= header_.width) return;
    refuse("the header has " + std::to_string(header_.width) + " columns but this row has " +
           std::to_string(row_.cells.size()) +
           (cut_short ? "; it may be cut short" : "; a cell may need quotes"));
}

Record Table::record(Action action) {
    Record record{
        .line = row_.line, .pointer_text = row_.cells[header_.pointer], .line_count = line_count_};
    if (!header_.recording && is_name(record.pointer_text) && !is_null(record.pointer_text)) {
        record.pointer = record.pointer_text;
    } else {
        record.set_address(address());
    }
    if (action == Action::allocate || !row_.cells[header_.size].empty()) {
        record.size = number("Size", header_.size);
    }
    record.stream = stream();
    return record;
}

uint64_t Table::address() {
    return is_null(row_.cells[header_.pointer]) ? 0 : number("Pointer", header_.pointer);
}

uint64_t Table::stream() {
    if (!header_.stream || is_null(row_.cells[*header_.stream])) return 0;
    return number("Stream", *header_.stream);
}

uint64_t Table::number(const char *title, size_t column) {
    const Number parsed = parse_number(row_.cells[column]);
    const char *fault = parsed.fault;
    if (parsed.ambiguous && !groups_thousands(parsed.group_mark)) {
        fault = "may be thousands or a fraction; write it with no separator";
    }
    if (fault != nullptr) refuse_cell(title, column, fault);
    return parsed.value;
}

// Where a comma is the decimal point, it does not also part cells. Failing that, a size such as
// "1.048.576" anywhere in the file settles it.
bool Table::groups_thousands(char mark) {
    if (mark == header_.rows.delimiter() || mark == proven_group_mark_) return true;
    Row other;
    for (RowReader rows = header_.rows; rows.next(other);) {
        if (other.cells.size() <= header_.size) continue;
        const Number size = parse_number(other.cells[header_.size]);
        if (size.group_mark == '\0' || size.ambiguous) continue;
        proven_group_mark_ = size.group_mark;
        break;
    }
    return mark == proven_group_mark_;
}

}  // namespace cistern::replay
