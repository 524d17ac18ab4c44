// The ways in which a command fails. main turns each into a message and an exit code.
#pragma once

#include <cistern/status.h>

#include <stdexcept>
#include <string>

namespace cistern::cli {

// The work itself failed.
class Failure : public std::runtime_error {
    using std::runtime_error::runtime_error;
};

// The spec or the trace is wrong.
class BadInput : public std::runtime_error {
    using std::runtime_error::runtime_error;
};

// The command line is wrong.
class BadUsage : public BadInput {
    using BadInput::BadInput;
};

inline void check(cistern_status status) {
    if (status != CISTERN_OK) throw Failure(cistern_last_error());
}

// A message in the form that editors jump to: "trace.csv:12: cause".
inline std::string at_line(const std::string &file, size_t line, const std::string &cause) {
    return file + ":" + std::to_string(line) + ": " + cause;
}

}  // namespace cistern::cli
