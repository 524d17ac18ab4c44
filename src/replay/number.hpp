// Whole numbers, as programs and spreadsheets write them.
#pragma once

#include <cstdint>
#include <string_view>

namespace cistern::replay {

struct Number {
    uint64_t value = 0;
    const char *fault = nullptr;  // why there is no value, worded to follow the cell in a message
    // A dot or a comma that was taken to group thousands, and whether it could as well be a
    // decimal point, as in "1.024".
    char group_mark = '\0';
    bool ambiguous = false;
};

// Hexadecimal after "0x", or decimal. A decimal may have groups of thousands, a fraction of zeros,
// or an exponent that stands for no missing digit.
Number parse_number(std::string_view text);

}  // namespace cistern::replay
