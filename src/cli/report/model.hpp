// A GPU's memory as addresses alone, so that a report can try settings with no GPU, and take none
// of one's memory.
#pragma once

namespace cistern::cli {

// The provider's name. It has CUDA's virtual memory, and no streams.
const char *register_model();

}  // namespace cistern::cli
