/* Opening, closing and measuring pools. */
#ifndef CISTERN_POOL_H
#define CISTERN_POOL_H

#include <cistern/status.h>

CISTERN_BEGIN_DECLARATIONS

typedef struct cistern_pool cistern_pool;

typedef enum cistern_memory_kind {
    CISTERN_MEMORY_UNKNOWN = 0,
    CISTERN_MEMORY_HOST = 1,
    CISTERN_MEMORY_PINNED = 2,
    CISTERN_MEMORY_DEVICE = 3,
    CISTERN_MEMORY_MANAGED = 4, /* Level Zero calls it shared */
    CISTERN_MEMORY_FORCE_32_BITS = 0x7fffffff
} cistern_memory_kind;

/* The caller sets struct_size. The library fills no more than that, and writes back the size that
 * it filled. The same goes for every struct that the library fills. */
typedef struct cistern_stats {
    size_t struct_size;
    size_t live_blocks;
    size_t live_bytes; /* usable sizes of the live blocks */
    size_t held_bytes; /* memory taken from the provider, not address space */
    size_t peak_held_bytes;
    size_t limit_bytes;     /* the cap on held_bytes; SIZE_MAX if there is none */
    size_t moved_pages;     /* how often so far the provider was called to put an idle page to use
                               elsewhere */
    size_t suspended_bytes; /* given back by a suspend, and to be taken again by the resume */
    size_t imported_bytes;  /* other processes' memory that it has mapped, open or cached */
    size_t peak_live_bytes; /* a heap that several threads use may give more; any other
                               pool gives peak_held_bytes */
} cistern_stats;

/* spec is "provider[:device][,key=value]...", or "auto[,key=value]...". Without the key initial, a
 * pool takes no memory before it is first used, and creates no GPU context unless
 * CISTERN_UNIFIED_MEMORY makes it try managed memory. On failure *pool is NULL. */
CISTERN_API cistern_status cistern_pool_open(const char *spec, cistern_pool **pool);

/* Adds a reference, which takes a close of its own. */
CISTERN_API cistern_status cistern_pool_retain(cistern_pool *pool);

/* Closing the last reference is CISTERN_BUSY, and the pool stays open, while it has live blocks,
 * captures or partitions to release, pins or open imports. Closing any other always succeeds. The
 * last close waits for the work that freed blocks are still behind. After a reset of the device it
 * frees the live blocks itself. NULL is fine. */
CISTERN_API cistern_status cistern_pool_close(cistern_pool *pool);

/* Frees every block at once, as cistern_free would. */
CISTERN_API cistern_status cistern_pool_reset(cistern_pool *pool);

/* Gives idle memory back, from every thread's cache too, until held_bytes is down to keep_bytes.
 * If that takes memory which was freed on a stream, it waits for the work before that free. It
 * also unmaps the pool's imports that are cached and not open. */
CISTERN_API cistern_status cistern_pool_trim(cistern_pool *pool, size_t keep_bytes);

/* Lets kernels on another device of the pool's provider use the pool's blocks and imports, those
 * already live too. CISTERN_UNSUPPORTED if that device has no direct path to them. Copies never
 * need it. */
CISTERN_API cistern_status cistern_pool_allow_peer(cistern_pool *pool, int32_t device);

/* Exact while no other thread is using the pool. */
CISTERN_API cistern_status cistern_pool_stats(cistern_pool *pool, cistern_stats *stats);

/* Its held_bytes alone, with no lock; 0 if it is no open pool. */
CISTERN_API size_t cistern_pool_held_bytes(cistern_pool *pool);

/* Starts both peaks anew, from what is live and held now. */
CISTERN_API cistern_status cistern_pool_reset_peaks(cistern_pool *pool);

/* Changes the cap on held bytes; SIZE_MAX lifts it. A pool that holds more is trimmed first. If it
 * still does, this is CISTERN_BUSY, and the limit stays as it was. */
CISTERN_API cistern_status cistern_pool_set_limit(cistern_pool *pool, size_t limit_bytes);

CISTERN_END_DECLARATIONS

#endif
