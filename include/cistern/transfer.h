/* Copying and filling memory of any kind. */
#ifndef CISTERN_TRANSFER_H
#define CISTERN_TRANSFER_H

#include <cistern/status.h>

CISTERN_BEGIN_DECLARATIONS

/* Any two kinds, interior pointers too. Foreign pointers are classified as by cistern_classify, and
 * taken for host memory if no driver claims them. Done on return; it does not wait for the caller's
 * streams. A range that runs past the end of its block is CISTERN_INVALID_ARGUMENT, and so are two
 * ranges that overlap. Memory of a pool that is in no live block is CISTERN_UNKNOWN_POINTER. Size 0
 * does nothing. On Level Zero it runs on a copy engine, and so waits for any list of the caller's
 * that shares that engine. */
CISTERN_API cistern_status cistern_copy(void *dst, const void *src, size_t size);

/* Repeats pattern, which is in host memory, over size bytes: a multiple of pattern_size. Otherwise
 * as cistern_copy. */
CISTERN_API cistern_status cistern_fill(void *dst, const void *pattern, size_t pattern_size,
                                        size_t size);

/* The same in stream order. Where all the memory is plain host memory, they ignore the stream and
 * are done on return; on Level Zero, a copy with such memory on one side waits for the stream. A
 * default stream is that of the pool whose memory the host can reach least; of two alike, dst's.
 * The pattern is read before the call returns, so one of more than 256 bytes makes the call wait
 * for the stream, and cannot be captured into a graph; all else can. Device memory of two drivers,
 * which share no stream, is CISTERN_UNSUPPORTED. */
CISTERN_API cistern_status cistern_copy_async(void *dst, const void *src, size_t size,
                                              void *stream);
CISTERN_API cistern_status cistern_fill_async(void *dst, const void *pattern, size_t pattern_size,
                                              size_t size, void *stream);

CISTERN_END_DECLARATIONS

#endif
