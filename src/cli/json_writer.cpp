#include "src/cli/json_writer.hpp"

#include <array>
#include <cmath>
#include <cstdio>

#include "src/support/json_string.hpp"

namespace cistern::cli {

void JsonWriter::new_line() {
    output_ += '\n';
    output_.append(2 * closers_.size(), ' ');
}

void JsonWriter::put(std::string_view key, std::string_view value) {
    if (!empty_) output_ += ',';
    if (!closers_.empty()) new_line();
    if (!key.empty()) output_ += json_string(key) + ": ";
    output_ += value;
    empty_ = false;
}

void JsonWriter::begin(std::string_view key, char opener, char closer) {
    put(key, {&opener, 1});
    closers_ += closer;
    empty_ = true;
}

void JsonWriter::end() {
    const char closer = closers_.back();
    closers_.pop_back();
    if (!empty_) new_line();
    output_ += closer;
    empty_ = false;
}

void JsonWriter::text(std::string_view key, std::string_view value) {
    put(key, json_string(value));
}

void JsonWriter::real(std::string_view key, double value) {
    std::array<char, 32> digits{};
    std::snprintf(digits.data(), digits.size(), "%.6g", value);
    put(key, std::isfinite(value) ? digits.data() : "null");
}

void JsonWriter::print() {
    end();
    std::puts(output_.c_str());
}

}  // namespace cistern::cli
