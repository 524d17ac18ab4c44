#pragma once

#include <cistern/status.h>

// Returns from the calling function if the call fails.
#define CISTERN_TRY(call)                     \
    do {                                      \
        const cistern_status tried = (call);  \
        if (tried != CISTERN_OK) [[unlikely]] \
            return tried;                     \
    } while (false)
