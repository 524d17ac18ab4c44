/* Allocating and freeing in stream order. */
#ifndef CISTERN_STREAM_H
#define CISTERN_STREAM_H

#include <cistern/pool.h>

CISTERN_BEGIN_DECLARATIONS

/* A stream is the vendor's own handle, such as a CUstream. NULL is the legacy default stream. The
 * per-thread handle is another stream on each thread. Both mean the streams of the pool's context,
 * whichever context is current. Plain host pools ignore the stream, but for the free of a
 * registered block. On memory that a GPU sees, a pool with no stream order waits for it.
 *
 * For a stream that is being captured into a graph, see capture.h.
 *
 * On Level Zero a stream is an in-order immediate command list, and never NULL. A call that is
 * given one appends to it. Release a list that a block was recorded on before destroying it; the
 * release is then as with streams=declared. */

/* As cistern_alloc, but the block is ready only for work queued on stream from now on. */
CISTERN_API cistern_status cistern_alloc_async(cistern_pool *pool, size_t size, size_t alignment,
                                               void *stream, void **ptr);

/* As cistern_free, but work already queued on stream may still be using the block. */
CISTERN_API cistern_status cistern_free_async(void *ptr, void *stream);

/* The block is also used on this stream: its reuse must wait for all that is queued there up to
 * its free. ptr may be any address inside the block; for an imported one, its last close waits.
 * NULL is fine. */
CISTERN_API cistern_status cistern_record_stream(void *ptr, void *stream);

/* With streams=declared, release a stream before destroying it. It does not wait, and the stream
 * may be used again; but live blocks that it was recorded on wait only for the work queued so far,
 * until it is recorded on them again. With streams=checked it is harmless, and needed only here:
 * before destroying a context other than the pool's, release its streams and trim the pool to 0. */
CISTERN_API cistern_status cistern_stream_release(cistern_pool *pool, void *stream);

/* Streams for programs that do not call the vendor's API themselves. The stream is on the pool's
 * device and does not synchronise with the default stream; a plain host pool gives NULL. */
CISTERN_API cistern_status cistern_stream_create(cistern_pool *pool, void **stream);

/* Waits for the work queued on any stream of the pool's device. */
CISTERN_API cistern_status cistern_stream_synchronize(cistern_pool *pool, void *stream);

/* Releases the stream from every pool, then destroys it; its work still runs, and Level Zero waits
 * for it. NULL is fine. */
CISTERN_API cistern_status cistern_stream_destroy(cistern_pool *pool, void *stream);

CISTERN_END_DECLARATIONS

#endif
