// Whether a pool maps pages or takes plain allocations, and why.
#pragma once

#include "src/core/pool/pool.hpp"

namespace cistern::core {

// Plugins may read its number, so auto, which they never see, is the last choice.
inline constexpr cistern_option backing_key{
    sizeof(cistern_option), "backing", CISTERN_OPTION_CHOICE, "moving|stable|native|auto", "auto"};

// Puts the choice in the place of auto, and returns the reason for what the options then say. A
// pool that is open under the same name has chosen already: that is `settled`, or else empty.
std::string choose_backing(cistern_options &options, const cistern_provider &provider,
                           const std::string &settled);

// Sets is_paged, and the reason if it is that the provider cannot do as the options say.
void apply_backing(cistern_pool &pool);

// With the key to set, if one would help.
std::string why_not_paged(const cistern_pool &pool);

}  // namespace cistern::core
