#include "src/cli/trace/trace.hpp"

#include <algorithm>
#include <cctype>

#include "src/cli/errors.hpp"
#include "src/cli/trace/builder.hpp"
#include "src/cli/trace/header.hpp"
#include "src/cli/trace/number.hpp"
#include "src/cli/trace/text.hpp"

namespace cistern::cli {
namespace {

bool is_null(std::string_view cell) {
    return is_word(cell, "(nil)") || is_word(cell, "nullptr");
}

// A pointer only names its block, so a label will do, as will hexadecimal without its "0x".
bool is_label(std::string_view cell) {
    const auto in_label = [](unsigned char each) { return std::isalnum(each) != 0 || each == '_'; };
    return !is_word(cell.substr(0, 2), "0x") && std::all_of(cell.begin(), cell.end(), in_label) &&
           cell.find_first_not_of("0123456789") != std::string_view::npos;
}

// Understands the cells of each row below the header.
class RowParser {
public:
    RowParser(std::string_view text, const std::string &name)
        : name_(name), header_(find_header(text, name)), builder_(name) {}

    Trace parse() && {
        for (RowReader rows = header_.rows; rows.next(row_);) {
            if (row_.damage != nullptr) refuse(row_.damage);
            if (!is_filler()) parse_row();
        }
        return std::move(builder_).finish();
    }

private:
    [[noreturn]] void refuse(const std::string &cause) const {
        throw BadInput(at_line(name_, row_.line, cause));
    }

    [[nodiscard]] size_t filled_width() const {
        size_t width = row_.cells.size();
        while (width > 0 && row_.cells[width - 1].empty()) --width;
        return width;
    }

    // A blank row, a comment, or the header again where two files were joined.
    [[nodiscard]] bool is_filler() const {
        if (filled_width() == 0) return true;
        if (row_.cells[0] == "#" || row_.cells[0].starts_with("# ")) return true;
        return row_.cells.size() >= header_.width &&
               is_word(row_.cells[header_.action], "action") &&
               is_word(row_.cells[header_.pointer], "pointer") &&
               is_word(row_.cells[header_.size], "size");
    }

    void check_width() const {
        const bool cut_short = row_.cells.size() < header_.width;
        if (!cut_short && filled_width() <= header_.width) return;
        refuse("the header has " + std::to_string(header_.width) + " columns but this row has " +
               std::to_string(row_.cells.size()) +
               (cut_short ? "; it may be cut short" : "; a cell may need quotes"));
    }

    void parse_row() {
        check_width();
        const std::string_view action = row_.cells[header_.action];
        if (is_word(action, "allocate")) {
            builder_.allocate(record(true));
        } else if (is_word(action, "free")) {
            builder_.release(record(!row_.cells[header_.size].empty()));
        } else if (!is_word(action, "allocate failure")) {
            refuse("Action " + quote(action) + " is not allocate, free or allocate failure");
        }
    }

    Record record(bool has_size) {
        return {row_.line, row_.cells[header_.pointer], pointer(),
                has_size ? number("Size", header_.size) : 0, stream()};
    }

    std::string pointer() {
        const std::string_view cell = row_.cells[header_.pointer];
        if (is_null(cell)) return {};
        if (is_label(cell)) return std::string{cell};
        const uint64_t address = number("Pointer", header_.pointer);
        return address == 0 ? std::string{} : std::to_string(address);
    }

    uint64_t stream() {
        if (!header_.stream || is_null(row_.cells[*header_.stream])) return 0;
        return number("Stream", *header_.stream);
    }

    uint64_t number(const char *title, size_t column) {
        const std::string_view cell = row_.cells[column];
        const Number parsed = parse_number(cell);
        const char *fault = parsed.fault;
        if (parsed.ambiguous && !groups_thousands(parsed.group_mark)) {
            fault = "may be thousands or a fraction; write it with no separator";
        }
        if (fault != nullptr) refuse(std::string{title} + " " + quote(cell) + " " + fault);
        return parsed.value;
    }

    // Where a comma is the decimal point, it does not also part cells. Failing that, a size such
    // as "1.048.576" anywhere in the file settles it.
    bool groups_thousands(char mark) {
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

    const std::string &name_;
    Header header_;
    TraceBuilder builder_;
    Row row_;
    char proven_group_mark_ = '\0';
};

}  // namespace

Trace parse_trace(std::string bytes, const std::string &name) {
    const std::string text = decode_text(std::move(bytes), name);
    return RowParser{text, name}.parse();
}

Trace read_trace(const std::string &path) {
    return parse_trace(read_bytes(path, max_trace_bytes), display_name(path));
}

}  // namespace cistern::cli
