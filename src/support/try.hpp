#pragma once

#include <cistern/status.h>

// Returns from the calling function if the call fails.
#define CISTERN_TRY(call)                     \
    do {                                      \
        const cistern_status tried = (call);  \
        if (tried != CISTERN_OK) [[unlikely]] \
            return tried;                     \
    } while (false)

namespace cistern::support {

// For a pool that is closing. There is no later chance, so what fails is tried once more.
template <typename Call>
bool in_two_tries(Call call) {
    for (int tries = 0; tries < 2; ++tries) {
        if (call() == CISTERN_OK) return true;
    }
    return false;
}

}  // namespace cistern::support
