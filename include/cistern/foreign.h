/* Memory that need not have come from Cistern. */
#ifndef CISTERN_FOREIGN_H
#define CISTERN_FOREIGN_H

#include <cistern/pool.h>

CISTERN_BEGIN_DECLARATIONS

typedef struct cistern_pointer_info {
    size_t struct_size;
    cistern_memory_kind kind;
    int32_t device;       /* -1 for host memory, pinned or not */
    const char *provider; /* such as "cuda", and lasts for ever; empty if none knows the address */
    cistern_pool *pool;   /* NULL unless the address is in a live block */
} cistern_pointer_info;

/* What is at any address. A live block needs no driver call. For any other address it asks, once
 * each, the drivers of the open providers and those that the program has loaded. It loads no driver
 * and remembers no answer. The kind is CISTERN_MEMORY_HOST if they all disown the address, and
 * CISTERN_MEMORY_UNKNOWN if one cannot be asked, as when its plugin is missing, or in a forked
 * child. Memory of a pool that is in no live block is CISTERN_UNKNOWN_POINTER. */
CISTERN_API cistern_status cistern_classify(const void *ptr, cistern_pointer_info *info);

/* Pins the caller's host memory for the driver of the pool, which may close afterwards. A range
 * that overlaps a registered one, or is pinned already, is CISTERN_BUSY. In a pool's block, the
 * registration ends with the free and follows a realloc. Unregister any other memory before freeing
 * it. */
CISTERN_API cistern_status cistern_host_register(cistern_pool *pool, void *ptr, size_t size);

/* ptr is the start of a registered range, with no work pending on it. */
CISTERN_API cistern_status cistern_host_unregister(void *ptr);

CISTERN_END_DECLARATIONS

#endif
