/* Memory for graphs that are captured from streams. */
#ifndef CISTERN_CAPTURE_H
#define CISTERN_CAPTURE_H

#include <cistern/pool.h>

CISTERN_BEGIN_DECLARATIONS

/* A graph uses the addresses that it was captured with at every launch. So a block that is
 * allocated, freed or recorded on a stream in a capture stays the graph's: once freed, it is reused
 * only later in that capture, on the stream that allocated it.
 *
 * Bracket the capture to say when that ends. With streams=declared you must. With streams=checked
 * the pool also notices captures by itself, and takes their memory back once the graph and all that
 * was made from it are destroyed. Where the driver cannot tell it so, as before HIP 7, a call on a
 * captured stream with no bracket is CISTERN_UNSUPPORTED, and leaves the capture intact. */
typedef struct cistern_capture cistern_capture;

/* Call it just before the driver's own begin, or just after if no other thread is using a pool.
 * Streams that join the capture are included, if the provider has CISTERN_FEATURE_CAPTURES; else
 * each needs a bracket. All heap pools leave this stream and the default one alone until the end,
 * but no other keeps memory for the graph. Pools on plain host memory do nothing; others with no
 * stream order are CISTERN_UNSUPPORTED. On failure *capture is NULL. */
CISTERN_API cistern_status cistern_capture_begin(cistern_pool *pool, void *stream,
                                                 cistern_capture **capture);

/* Call it after the driver's own end, or just before if no other thread is using a pool; in any
 * case once the capture's last block has been allocated and freed, and before the stream is
 * destroyed. */
CISTERN_API cistern_status cistern_capture_end(cistern_capture *capture);

/* Opens an ended bracket again, for a further graph, on any stream of the pool's device. That graph
 * reuses what the earlier ones freed, so the caller vouches that no two of them ever run at once.
 * A block that one of them leaves live may lie in the scratch memory of an earlier one, and then
 * holds its contents only until that one is launched. One release serves them all. */
CISTERN_API cistern_status cistern_capture_resume(cistern_capture *capture, void *stream);

/* Lets the memory be reused, and frees the handle. The caller vouches that the graph will not run
 * again, and that no work on its memory is pending. Blocks that are live stay so. It ends the
 * capture if need be. Until then, closing the pool is CISTERN_BUSY. NULL is fine. */
CISTERN_API void cistern_capture_release(cistern_capture *capture);

CISTERN_END_DECLARATIONS

#endif
