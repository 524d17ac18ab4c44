// Rows and cells of delimited text.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cistern::replay {

struct Row {
    size_t line = 0;                      // where it starts
    std::vector<std::string_view> cells;  // without their quotes and the spaces around them
    const char *damage = nullptr;         // what is wrong with its quotes, if anything
    std::string exact_cell;               // the one that keep_exact names

    // Up to the last cell that is not empty.
    [[nodiscard]] size_t filled_width() const {
        size_t width = cells.size();
        while (width > 0 && cells[width - 1].empty()) --width;
        return width;
    }
};

// A copy reads on from the same place. A doubled quote is left doubled, but in the exact cell.
class RowReader {
public:
    RowReader(std::string_view text, char delimiter, size_t first_line)
        : rest_(text), delimiter_(delimiter), line_(first_line) {}

    // False at the end of the text.
    bool next(Row &row);

    // This column holds free text, so the spaces and the quotes within its own quotes count.
    void keep_exact(size_t column) { exact_column_ = column; }

    [[nodiscard]] char delimiter() const { return delimiter_; }
    [[nodiscard]] size_t bytes_left() const { return rest_.size(); }

private:
    std::string_view take_plain_cell();
    std::string_view take_cell(Row &row);

    std::string_view rest_;
    char delimiter_;
    size_t line_;
    std::optional<size_t> exact_column_;
};

// Compares ASCII text, whatever its case, with a lower-case word.
bool is_word(std::string_view text, std::string_view word);

// A cell for a message: in quotes, cut short if long, and safe to print on a terminal.
std::string quote(std::string_view cell);

}  // namespace cistern::replay
