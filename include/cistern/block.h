/* Allocating, freeing and looking up blocks. */
#ifndef CISTERN_BLOCK_H
#define CISTERN_BLOCK_H

#include <cistern/pool.h>

CISTERN_BEGIN_DECLARATIONS

typedef struct cistern_block_info {
    size_t struct_size;
    void *base;
    size_t size; /* usable size, at least what was asked for */
    cistern_pool *pool;
    cistern_memory_kind kind;
    int32_t device; /* -1 for host memory, pinned or not */
} cistern_block_info;

/* alignment: a power of two, or 0 for the default (16 on the host, else at least 256). Size
 * 0 succeeds with NULL. On failure *ptr is NULL. The block has no work pending: any stream may use
 * it, and the host if its kind allows. */
CISTERN_API cistern_status cistern_alloc(cistern_pool *pool, size_t size, size_t alignment,
                                         void **ptr);

/* As cistern_alloc, and the block's whole usable size is zero on return. */
CISTERN_API cistern_status cistern_alloc_zeroed(cistern_pool *pool, size_t size, size_t alignment,
                                                void **ptr);

/* Replaces the block at *ptr with one of size bytes in pool, keeping the contents that fit. The
 * old block may be NULL, or of another pool or kind; it must have no work pending. Size 0 frees it
 * and gives NULL. On failure *ptr and its block are unchanged. Where it can, it changes the block
 * in place or moves its pages, and copies nothing. */
CISTERN_API cistern_status cistern_realloc(cistern_pool *pool, size_t size, size_t alignment,
                                           void **ptr);

/* The caller vouches that no device work on the block is pending, other than on recorded streams.
 * NULL is fine. Anything else but a live block's start is CISTERN_UNKNOWN_POINTER, and harms
 * nothing. After any other failure the block is still live. */
CISTERN_API cistern_status cistern_free(void *ptr);

/* Any address inside a live block. No driver call, no lock, and no message to format on a miss.
 * Racing a free or a close, it gives the old answer or CISTERN_UNKNOWN_POINTER, and never
 * faults. */
CISTERN_API cistern_status cistern_query(const void *ptr, cistern_block_info *info);

/* The pool whose addresses include ptr, in a live block or not; NULL for any other address, an
 * imported one too. It is for a free that must tell Cistern's blocks from another allocator's, and
 * is as safe as cistern_query. */
CISTERN_API cistern_pool *cistern_pool_of(const void *ptr);

CISTERN_END_DECLARATIONS

#endif
