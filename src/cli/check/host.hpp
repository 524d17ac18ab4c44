// What the checks ask of the operating system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace cistern::cli {

extern const bool has_fork;

size_t host_page_bytes();

// Of this process; nothing if the system does not tell.
std::optional<int64_t> resident_bytes();

}  // namespace cistern::cli
