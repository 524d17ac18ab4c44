// A call stack as text, which docs/reference/formats.md describes; and the program that names it.
#pragma once

#include <string_view>

namespace cistern::frames {

// These are written as %XX in a path or a name, as are spaces and control characters.
inline constexpr std::string_view reserved = ",;|\"%#@";

// For each line of frames, it prints where in the program's own code that is.
inline constexpr const char *program = "cistern-names";

}  // namespace cistern::frames
