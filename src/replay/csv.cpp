#include "src/replay/csv.hpp"

#include <algorithm>
#include <cctype>

#include "src/support/trace_limits.hpp"

namespace cistern::replay {
namespace {

// Pasted text brings no-break and zero-width spaces, and joined files a byte-order mark each.
constexpr std::string_view blanks[] = {" ", "\t", "\xc2\xa0", "\xe2\x80\x8b", "\xef\xbb\xbf"};

std::string_view trim(std::string_view text) {
    const auto is_plain = [](char each) { return each > ' ' && each <= '~'; };
    if (text.empty() || (is_plain(text.front()) && is_plain(text.back()))) return text;
    for (size_t before = 0; before != text.size();) {
        before = text.size();
        for (const std::string_view blank : blanks) {
            if (text.starts_with(blank)) text.remove_prefix(blank.size());
            if (text.ends_with(blank)) text.remove_suffix(blank.size());
        }
    }
    return text;
}

size_t find_closing_quote(std::string_view text) {
    size_t place = text.find('"');
    while (place != std::string_view::npos && text.substr(place).starts_with("\"\"")) {
        place = text.find('"', place + 2);
    }
    return place;
}

std::string undouble_quotes(std::string_view cell) {
    std::string text;
    for (size_t index = 0; index < cell.size(); index += cell[index] == '"' ? 2 : 1) {
        text += cell[index];
    }
    return text;
}

}  // namespace

std::string_view RowReader::take_plain_cell() {
    size_t length = 0;
    while (length < rest_.size() && rest_[length] != delimiter_ && rest_[length] != '\n') ++length;
    const std::string_view cell = rest_.substr(0, length);
    rest_.remove_prefix(length);
    return trim(cell);
}

std::string_view RowReader::take_cell(Row &row) {
    const std::string_view start = rest_;
    const std::string_view plain = take_plain_cell();
    const bool is_exact = row.cells.size() == exact_column_;
    if (!plain.starts_with('"')) {
        if (is_exact) row.exact_cell = plain;
        return plain;
    }

    const std::string_view inside = start.substr(start.find('"') + 1);
    const size_t length = find_closing_quote(inside);
    if (length == std::string_view::npos) {
        row.damage = "a quote is opened and never closed";
        return plain;
    }
    const std::string_view cell = inside.substr(0, length);
    line_ += static_cast<size_t>(std::count(cell.begin(), cell.end(), '\n'));
    rest_ = inside.substr(length + 1);
    if (!take_plain_cell().empty()) row.damage = "there is text after a closing quote";
    if (is_exact) row.exact_cell = undouble_quotes(cell);
    return trim(cell);
}

bool RowReader::next(Row &row) {
    if (rest_.empty()) return false;
    row.line = line_;
    row.cells.clear();
    row.damage = nullptr;
    const size_t bytes_before = rest_.size();
    for (bool more = true; more;) {
        row.cells.push_back(take_cell(row));
        // Quotes can join many lines, each short enough, into one row.
        if (bytes_before - rest_.size() > max_row_bytes) {
            row.damage = row_too_long;
            break;
        }
        more = rest_.starts_with(delimiter_);
        if (!rest_.empty()) rest_.remove_prefix(1);
    }
    ++line_;
    return true;
}

bool is_word(std::string_view text, std::string_view word) {
    return std::equal(text.begin(), text.end(), word.begin(), word.end(),
                      [](unsigned char mine, char its) { return std::tolower(mine) == its; });
}

std::string quote(std::string_view cell) {
    constexpr size_t longest = 40;
    std::string text = "\"";
    for (const char character : cell.substr(0, longest)) {
        text += std::isprint(static_cast<unsigned char>(character)) != 0 ? character : '?';
    }
    return text + (cell.size() > longest ? "...\"" : "\"");
}

}  // namespace cistern::replay
