/* The Level Zero provider, for programs that link it instead of letting Cistern load it. */
#ifndef CISTERN_LEVEL_ZERO_H
#define CISTERN_LEVEL_ZERO_H

#include <cistern/registry.h>

CISTERN_BEGIN_DECLARATIONS

/* Pass it to cistern_plugin_register. */
CISTERN_API const cistern_plugin *cistern_plugin_level_zero(void);

CISTERN_END_DECLARATIONS

#endif
