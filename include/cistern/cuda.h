/* The CUDA provider, for programs that link it instead of letting Cistern load it. */
#ifndef CISTERN_CUDA_H
#define CISTERN_CUDA_H

#include <cistern/registry.h>

CISTERN_BEGIN_DECLARATIONS

/* Pass it to cistern_plugin_register. */
CISTERN_API const cistern_plugin *cistern_plugin_cuda(void);

CISTERN_END_DECLARATIONS

#endif
