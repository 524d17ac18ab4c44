// Finding a trace's header row, and with it the delimiter and the columns.
#pragma once

#include <optional>
#include <string>

#include "src/replay/csv.hpp"

namespace cistern::replay {

struct RecordingColumns {
    size_t seconds;
    size_t alignment;
    size_t pool;
    size_t held;
    size_t label;
    std::optional<size_t> stack;
    std::optional<size_t> partition;
};

struct Header {
    size_t action;
    size_t pointer;
    size_t size;
    std::optional<size_t> stream;
    size_t width;    // up to the last column that has a name
    RowReader rows;  // the rows below it
    // Only below the line "# cistern trace 1". Elsewhere columns of these names may hold anything.
    std::optional<RecordingColumns> recording{};
};

// Whatever stands above the header, such as a title or "sep=;", is passed over.
Header find_header(std::string_view text, const std::string &name);

}  // namespace cistern::replay
