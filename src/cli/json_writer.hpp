// Writes one JSON object, indented.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace cistern::cli {

// A key is empty for an element of an array.
class JsonWriter {
public:
    JsonWriter() { begin_object(); }

    void begin_object(std::string_view key = {}) { begin(key, '{', '}'); }
    void begin_array(std::string_view key) { begin(key, '[', ']'); }
    void end();

    // Bytes that are not UTF-8, as a path may hold, become U+FFFD.
    void text(std::string_view key, std::string_view value);
    void boolean(std::string_view key, bool value) { put(key, value ? "true" : "false"); }
    void integer(std::string_view key, uint64_t value) { put(key, std::to_string(value)); }
    void real(std::string_view key, double value);

    // Ends the outermost object and writes it all to standard output.
    void print();

private:
    void begin(std::string_view key, char opener, char closer);
    void put(std::string_view key, std::string_view value);
    void new_line();

    std::string output_;
    std::string closers_;
    bool empty_ = true;  // the innermost object or array
};

}  // namespace cistern::cli
