/* The jemalloc pool, for programs that link it instead of letting Cistern load it. */
#ifndef CISTERN_JEMALLOC_H
#define CISTERN_JEMALLOC_H

#include <cistern/registry.h>

CISTERN_BEGIN_DECLARATIONS

/* Pass it to cistern_plugin_register. */
CISTERN_API const cistern_plugin *cistern_plugin_jemalloc(void);

CISTERN_END_DECLARATIONS

#endif
