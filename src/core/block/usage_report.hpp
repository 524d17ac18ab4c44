// Who holds a pool's memory, for messages. None of it allocates.
#pragma once

#include <array>
#include <string_view>

#include "src/core/pool/pool.hpp"

namespace cistern::core {

// A label or a name, cut to a length that a message has room for, and on one line.
class ShortName {
public:
    ShortName() = default;
    explicit ShortName(std::string_view text);

    [[nodiscard]] const char *c_str() const { return text_.data(); }

private:
    std::array<char, 56> text_{};
};

// Such as `cuda:0`, or `cuda:0 "staging"`.
std::array<char, 128> title_of(const cistern_pool &pool);

// Adds the labels that hold the most to this thread's message, if the pool has any.
void append_holders(cistern_pool &pool);

}  // namespace cistern::core
