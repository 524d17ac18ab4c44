// The two ways in which reading or playing a trace fails. A program gives each its own exit code.
#pragma once

#include <cistern/status.h>

#include <stdexcept>
#include <string>

namespace cistern::replay {

// The work itself failed.
class Failure : public std::runtime_error {
    using std::runtime_error::runtime_error;
};

// What the user gave is wrong, such as the spec or the trace.
class BadInput : public std::runtime_error {
    using std::runtime_error::runtime_error;
};

inline void check(cistern_status status) {
    if (status != CISTERN_OK) throw Failure(cistern_last_error());
}

// A message in the form that editors jump to: "trace.csv:12: cause".
inline std::string at_line(const std::string &file, size_t line, const std::string &cause) {
    return file + ":" + std::to_string(line) + ": " + cause;
}

}  // namespace cistern::replay
