// Walks the rows below a trace's header, and understands their cells.
#pragma once

#include "src/replay/builder.hpp"
#include "src/replay/header.hpp"
#include "src/replay/text.hpp"

namespace cistern::replay {

class Table {
public:
    Table(std::string_view text, const std::string &name, const ReadProgress &on_progress);

    // Goes to the next row that says something. False at the end.
    bool next();

    [[nodiscard]] const std::string &name() const { return name_; }
    [[nodiscard]] const Header &header() const { return header_; }
    [[nodiscard]] const Row &row() const { return row_; }
    [[nodiscard]] bool action_is(std::string_view word) const {
        return is_word(row_.cells[header_.action], word);
    }

    // The row's pointer, size and stream, as an allocation or a free has them.
    Record record(Action action);
    uint64_t address();
    uint64_t number(const char *title, size_t column);

    [[noreturn]] void refuse(const std::string &cause) const;
    [[noreturn]] void refuse_cell(const char *title, size_t column, const std::string &fault) const;

private:
    [[nodiscard]] bool is_filler() const;
    void check_width() const;
    uint64_t stream();
    bool groups_thousands(char mark);

    const std::string &name_;
    const ReadProgress &on_progress_;
    size_t total_bytes_;
    size_t line_count_;
    Header header_;
    RowReader rows_;
    Row row_;
    size_t row_count_ = 0;
    char proven_group_mark_ = '\0';
};

}  // namespace cistern::replay
