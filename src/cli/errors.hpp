// The ways in which a command fails. main turns each into a message and an exit code.
#pragma once

#include "src/replay/errors.hpp"

namespace cistern::cli {

using replay::BadInput, replay::check, replay::Failure;

// The command line is wrong.
class BadUsage : public BadInput {
    using BadInput::BadInput;
};

// The program of cistern run. The codes are a shell's.
struct CannotStart : Failure {
    CannotStart(const std::string &message, bool exists)
        : Failure{message}, exit_code{exists ? 126 : 127} {}

    int exit_code;
};

}  // namespace cistern::cli
