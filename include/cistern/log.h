/* Where warnings and diagnostics go. */
#ifndef CISTERN_LOG_H
#define CISTERN_LOG_H

#include <cistern/base.h>

CISTERN_BEGIN_DECLARATIONS

typedef enum cistern_log_level {
    CISTERN_LOG_OFF = 0,
    CISTERN_LOG_ERROR = 1,
    CISTERN_LOG_WARNING = 2, /* the default; each distinct warning is given once */
    CISTERN_LOG_INFO = 3,
    CISTERN_LOG_DEBUG = 4,
    CISTERN_LOG_FORCE_32_BITS = 0x7fffffff
} cistern_log_level;

/* Called on any thread, one call at a time. It must not call Cistern. */
typedef void (*cistern_log_callback)(cistern_log_level level, const char *message, void *user_data);

/* Sends messages to callback instead of stderr; NULL goes back to stderr. Once this returns, the
 * previous callback is not running and is not called again. */
CISTERN_API void cistern_log_set_callback(cistern_log_callback callback, void *user_data);

/* Overrides the CISTERN_LOG variable. */
CISTERN_API void cistern_log_set_level(cistern_log_level level);

CISTERN_END_DECLARATIONS

#endif
