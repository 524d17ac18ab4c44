/* Cistern's heap as a pool of the Unified Memory Framework. Link cistern::umf, and UMF 1.0 or
 * later. */
#ifndef CISTERN_UMF_H
#define CISTERN_UMF_H

#include <cistern/base.h>

CISTERN_BEGIN_DECLARATIONS

struct umf_memory_pool_ops_t;

/* For umfPoolCreate. Its params is NULL, or a key=value list like a spec's. The pool never touches
 * its memory, and so has no calloc or realloc, unless that list has memory=host or memory=pinned.
 * After a failure, cistern_last_error has the cause. */
const struct umf_memory_pool_ops_t *cistern_umf_pool_ops(void);

CISTERN_END_DECLARATIONS

#endif
