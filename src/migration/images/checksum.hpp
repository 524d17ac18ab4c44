#pragma once

#include <cstddef>
#include <cstdint>

namespace cistern::migration {

// XXH64 with seed 0.
uint64_t checksum_of(const void *bytes, size_t size);

}  // namespace cistern::migration
