#pragma once

#include <cistern/log.h>

#include "src/core/base/error.hpp"

namespace cistern::core {

[[gnu::format(printf, 2, 3)]] void log(cistern_log_level level, const char *format, ...);

// For a step whose failure nobody could act on: it is tried twice, and then logged as what follows
// from it. This thread's message is kept.
template <typename Step>
bool insist(const char *consequence, Step step) {
    const KeptMessage kept;
    for (int tries = 0; tries < 2; ++tries) {
        if (step() == CISTERN_OK) return true;
    }
    log(CISTERN_LOG_WARNING, "%s: %s", consequence, cistern_last_error());
    return false;
}

}  // namespace cistern::core
