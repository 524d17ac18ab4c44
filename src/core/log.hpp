#pragma once

#include <cistern/log.h>

namespace cistern::core {

[[gnu::format(printf, 2, 3)]] void log(cistern_log_level level, const char *format, ...);

}  // namespace cistern::core
