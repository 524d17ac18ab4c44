/* Names for blocks that outlast a realloc, a migration, a save and a load. They end with the free.
 */
#ifndef CISTERN_HANDLE_H
#define CISTERN_HANDLE_H

#include <cistern/pool.h>

CISTERN_BEGIN_DECLARATIONS

/* The room for any label, with its terminator. */
#define CISTERN_LABEL_BYTES 256

/* The handle of the live block around ptr, which gets one now if it has none. It is random, and
 * never 0. */
CISTERN_API cistern_status cistern_block_get_handle(const void *ptr, uint64_t *handle);

/* It gives the block a handle too. The text is copied; NULL or an empty one removes the label. */
CISTERN_API cistern_status cistern_block_set_label(const void *ptr, const char *label);

/* Empty if the block has none. */
CISTERN_API cistern_status cistern_block_get_label(const void *ptr,
                                                   char label[CISTERN_LABEL_BYTES]);

/* In these two, pool may be NULL for any pool. Of several blocks that match, as after loading a
 * file twice, the last to get that label or handle is meant. If none does, it is CISTERN_STALE. */

CISTERN_API cistern_status cistern_handle_find(cistern_pool *pool, const char *label,
                                               uint64_t *handle);

/* The address that is offset bytes into the block now. offset may be up to the block's size. */
CISTERN_API cistern_status cistern_handle_resolve(cistern_pool *pool, uint64_t handle,
                                                  size_t offset, void **ptr);

CISTERN_END_DECLARATIONS

#endif
