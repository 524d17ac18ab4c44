#pragma once

#include <vector>

#include "src/core/pool/pool.hpp"

namespace cistern::core {

// All that the pool's walk reports, in order of address. Throws Error.
std::vector<cistern_block_record> list_blocks(cistern_pool &pool);

}  // namespace cistern::core
