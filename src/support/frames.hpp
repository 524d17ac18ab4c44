// A call stack as text, which docs/reference/formats.md describes; and the library that names it.
#pragma once

#include <cstddef>
#include <string_view>

namespace cistern::frames {

// These are written as %XX in a path or a name, as are spaces and control characters.
inline constexpr std::string_view reserved = ",;|\"%#@";

inline constexpr const char *library = "cistern-names";
inline constexpr const char *entry = "cistern_name_site";

// Writes where in the program's own code the stack is, as "f (a.c:1), called from g (a.c:9)".
using NameSite = void(const char *frames, char *site, size_t site_bytes);

}  // namespace cistern::frames
