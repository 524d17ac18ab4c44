/* The physical memory behind blocks, for caches of network registrations. */
#ifndef CISTERN_REGION_H
#define CISTERN_REGION_H

#include <cistern/pool.h>

CISTERN_BEGIN_DECLARATIONS

/* One page or plain allocation of a pool, or a run of neighbouring pages. */
typedef struct cistern_region_info {
    size_t struct_size;
    void *base;
    size_t size;
    uint64_t id; /* the same exactly while the same pages stay at these addresses; never 0 */
    cistern_pool *pool;
    cistern_memory_kind kind;
    int32_t device; /* -1 for host memory, pinned or not */
    /* For one page, its first address, which is not base if this is a second mapping. Else NULL. */
    void *home;
} cistern_region_info;

/* The smallest region that holds the whole live block around ptr. It stays as it is for at least as
 * long as the block lives. The regions of two blocks may overlap. */
CISTERN_API cistern_status cistern_region_query(const void *ptr, cistern_region_info *info);

/* Calls visit on each page or plain allocation of the pool that overlaps the range, lowest first.
 * NULL and SIZE_MAX give them all. No lock is held meanwhile. */
CISTERN_API cistern_status cistern_region_walk(cistern_pool *pool, const void *ptr, size_t size,
                                               void (*visit)(const cistern_region_info *region,
                                                             void *user_data),
                                               void *user_data);

typedef enum cistern_region_event {
    CISTERN_REGION_MAPPED = 1,    /* but for a resume, no block is in it yet */
    CISTERN_REGION_UNMAPPING = 2, /* it is still there, and goes on return; a move starts so too */
    CISTERN_REGION_FORCE_32_BITS = 0x7fffffff
} cistern_region_event;

/* Told of one page or plain allocation at a time, so drop every registration that overlaps it.
 * Ignore events that you do not know. It runs on several threads at once if need be, and the pool
 * may be locked: of Cistern it may call cistern_query, and the functions of this header. */
typedef void (*cistern_region_callback)(cistern_region_event event,
                                        const cistern_region_info *region, void *user_data);

/* For every pool, from now on. Adding the same pair again does nothing. */
CISTERN_API cistern_status cistern_region_add_callback(cistern_region_callback callback,
                                                       void *user_data);

/* As cistern_pressure_remove_callback. */
CISTERN_API void cistern_region_remove_callback(cistern_region_callback callback, void *user_data);

/* Keeps the pages under a range of a live block at their addresses until the unpin, even once the
 * block is freed: no trim or move takes them. Pins are counted. While there is one, closing the
 * pool is CISTERN_BUSY, and so is a free that would unmap the pages, as with pool=direct. */
CISTERN_API cistern_status cistern_region_pin(const void *ptr, size_t size);
CISTERN_API cistern_status cistern_region_unpin(const void *ptr, size_t size);

/* A dma-buf of the region around ptr, and where in it ptr is. The caller closes the descriptor.
 * CISTERN_UNSUPPORTED where the driver has none. */
CISTERN_API cistern_status cistern_region_export_dma_buf(const void *ptr, int *descriptor,
                                                         size_t *offset);

CISTERN_END_DECLARATIONS

#endif
