/* Blocks that serve only each other, at addresses that stay valid. */
#ifndef CISTERN_PARTITION_H
#define CISTERN_PARTITION_H

#include <cistern/pool.h>

CISTERN_BEGIN_DECLARATIONS

/* For a runtime that orders its own work, and replays it with the same addresses, as with graphs.
 *
 * cistern_free gives a block back to its partition. Work may still be pending on it: the
 * partition's next block may have that memory at once, so the caller puts all their uses in order.
 * Until the release nothing else gets the memory, its addresses stay mapped, and a suspend keeps
 * its contents. A block that was recorded on a stream, or is freed on one, is not reused until
 * then. */
typedef struct cistern_partition cistern_partition;

/* CISTERN_UNSUPPORTED for a pool that is no heap, or has a fallback. On failure *partition is NULL.
 */
CISTERN_API cistern_status cistern_partition_create(cistern_pool *pool,
                                                    cistern_partition **partition);

/* As cistern_alloc. What the partition lacks, it takes from its pool, with no work pending on that.
 */
CISTERN_API cistern_status cistern_partition_alloc(cistern_partition *partition, size_t size,
                                                   size_t alignment, void **ptr);

/* Makes a block that the partition once gave, with this size and alignment, live again.
 * CISTERN_BUSY if any of its memory is not the partition's, or is in another block. */
CISTERN_API cistern_status cistern_partition_restore(cistern_partition *partition, size_t size,
                                                     size_t alignment, void *ptr);

/* Gives the idle memory back to the pool, and frees the handle. The caller vouches that no work is
 * pending on that memory. Live blocks become the pool's own. Until then, closing or migrating the
 * pool is CISTERN_BUSY. NULL is fine. */
CISTERN_API void cistern_partition_release(cistern_partition *partition);

CISTERN_END_DECLARATIONS

#endif
