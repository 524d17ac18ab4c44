// Numbers and foreign text, made fit to show.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace cistern::cli {

std::string bytes_text(size_t bytes);                            // "6.0 GiB"
std::string decimal(double value, int places);                   // "1.250"
std::string hexadecimal(uint64_t value);                         // "0x7f00"
std::string grouped(uint64_t value);                             // "60,000"
std::string counted(uint64_t count, std::string_view singular);  // "1 block", "2,048 blocks"

// A recorded spec has every key. This keeps the few that tell pools apart at a glance.
std::string short_spec(std::string_view spec);

// For a tip or a key.
std::string shortened(std::string_view text);

// Control characters and bytes that are not UTF-8 become "\x1b", so that they can neither steer a
// terminal nor make two labels look alike.
std::string printable(std::string_view text);

}  // namespace cistern::cli
