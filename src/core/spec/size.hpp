#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace cistern::core {

// Reads folded text such as "8gib", "512m" or "1.5gb", and "80%" where whole_bytes is not 0.
// Nothing if it is none of these, does not fit in 64 bits, or is more than the whole.
std::optional<uint64_t> parse_size(std::string_view text, uint64_t whole_bytes);

}  // namespace cistern::core
