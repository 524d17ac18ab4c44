// The ways in which a command fails. main turns each into a message and an exit code.
#pragma once

#include "src/replay/errors.hpp"

namespace cistern::cli {

using replay::BadInput, replay::check, replay::Failure;

// The command line is wrong.
class BadUsage : public BadInput {
    using BadInput::BadInput;
};

}  // namespace cistern::cli
