// Host memory that does not come from malloc. cistern_services states the contract.
#pragma once

#include <cstddef>

namespace cistern::core {

void *bookkeeping_alloc(size_t size);
void bookkeeping_free(void *ptr, size_t size);

}  // namespace cistern::core
