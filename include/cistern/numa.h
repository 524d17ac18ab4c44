/* The NUMA provider, for programs that link it instead of letting Cistern load it. */
#ifndef CISTERN_NUMA_H
#define CISTERN_NUMA_H

#include <cistern/registry.h>

CISTERN_BEGIN_DECLARATIONS

/* Pass it to cistern_plugin_register. */
CISTERN_API const cistern_plugin *cistern_plugin_numa(void);

CISTERN_END_DECLARATIONS

#endif
