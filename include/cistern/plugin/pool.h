/* The pool ABI: cutting a provider's memory into blocks. */
#ifndef CISTERN_PLUGIN_POOL_H
#define CISTERN_PLUGIN_POOL_H

#include <cistern/plugin/provider.h>

CISTERN_BEGIN_DECLARATIONS

/* The core checks arguments first: size is neither 0 nor above SIZE_MAX / 4, alignment is a power
 * of two from the kind's default to SIZE_MAX / 4, and an address lies inside the range beside it.
 *
 * Every op may be called from any thread, and from several at once, but for create and destroy,
 * which have their instance to themselves.
 *
 * An op that fails sets the message through services->fail and changes nothing, except that
 * CISTERN_UNKNOWN_POINTER needs no message.
 *
 * thread is what the thread group's attach made for the calling thread. It is NULL without that
 * group, and may be NULL with it, as on a thread that is exiting. */

typedef enum cistern_pool_group {
    CISTERN_POOL_GROUP_THREADS = 1,
    CISTERN_POOL_GROUP_STREAMS = 2,
    CISTERN_POOL_GROUP_QUIESCE = 3,
    CISTERN_POOL_GROUP_CAPTURES = 4,
    CISTERN_POOL_GROUP_WALK = 5,
    CISTERN_POOL_GROUP_PLACEMENT = 6,
    CISTERN_POOL_GROUP_REBINDING = 7,
    CISTERN_POOL_GROUP_PEAK = 8,
    CISTERN_POOL_GROUP_RESIZING = 9,
    CISTERN_POOL_GROUP_PARTITIONS = 10,
    CISTERN_POOL_GROUP_FORCE_32_BITS = 0x7fffffff
} cistern_pool_group;

/* State for each thread that uses the pool. */
typedef struct cistern_pool_thread_ops {
    size_t struct_size;
    void *(*attach)(void *pool);
    /* Once the thread has exited or was lost in a fork, or before destroy. It runs on any thread,
     * and must not call the provider. */
    void (*detach)(void *pool, void *thread);
} cistern_pool_thread_ops;

/* Stream order. Without it, the core waits for the stream and calls the plain ops. */
typedef struct cistern_pool_stream_ops {
    size_t struct_size;
    cistern_status (*alloc)(void *pool, void *thread, size_t size, size_t alignment, void *stream,
                            void **ptr);
    cistern_status (*free)(void *pool, void *thread, const cistern_range *range, void *ptr,
                           void *stream);
    /* ptr is a block's start. */
    cistern_status (*record)(void *pool, const cistern_range *range, void *ptr, void *stream);
    cistern_status (*release)(void *pool, void *stream);
} cistern_pool_stream_ops;

/* The brackets of capture.h. Each capture is ended after each begin or resume, then released once,
 * before destroy. */
typedef struct cistern_pool_capture_ops {
    size_t struct_size;
    cistern_status (*begin)(void *pool, void *stream, void **capture);
    void (*end)(void *pool, void *capture);
    void (*release)(void *pool, void *capture);
    /* Optional. Whether it keeps memory for any graph now, bracketed or not. */
    int32_t (*has_graphs)(void *pool);
    /* Optional. */
    cistern_status (*resume)(void *pool, void *capture, void *stream);
} cistern_pool_capture_ops;

/* See partition.h. Each partition is released once, before destroy. */
typedef struct cistern_pool_partition_ops {
    size_t struct_size;
    cistern_status (*create)(void *pool, void **partition);
    /* range is NULL unless the block at *ptr is to be restored. */
    cistern_status (*alloc)(void *pool, void *partition, size_t size, size_t alignment,
                            const cistern_range *range, void **ptr);
    void (*release)(void *pool, void *partition);
} cistern_pool_partition_ops;

/* Between pause and resume no other thread is changing the pool. The core brackets a fork with
 * them, newest pool first, and resumes in both processes. A pool with a lock needs this group. */
typedef struct cistern_pool_quiesce_ops {
    size_t struct_size;
    void (*pause)(void *pool);
    void (*resume)(void *pool);
} cistern_pool_quiesce_ops;

/* The peak of live bytes. Without it, the core reports that of held bytes, which is no less. */
typedef struct cistern_pool_peak_ops {
    size_t struct_size;
    size_t (*peak_bytes)(void *pool);
    void (*restart_peak)(void *pool);
} cistern_pool_peak_ops;

/* What a cistern_realloc asks of a block that has no work pending. */
typedef struct cistern_resize {
    size_t struct_size;
    size_t size;
    size_t alignment; /* the block has it already */
    /* NULL if the block must stay where it is, even where a new one would waste less. Else it
     * copies between any of the pool's memory, is done on return, and may be called with the pool's
     * lock held. */
    cistern_status (*copy)(void *data, void *dst, const void *src, size_t size);
    void *data;
} cistern_resize;

typedef struct cistern_pool_resizing_ops {
    size_t struct_size;
    /* CISTERN_UNSUPPORTED, with no message, where a new block and a copy are the only way. */
    cistern_status (*resize)(void *pool, void *thread, const cistern_range *range, void **ptr,
                             const cistern_resize *request);
} cistern_pool_resizing_ops;

/* A live block, as a pool describes it. */
typedef struct cistern_block_record {
    size_t struct_size;
    void *base;
    size_t size;
    size_t alignment; /* a power of two that divides base, and is at least what was asked for */
    /* For a block that was cut from a run of equal ones, that run; else 0. It is saved with the
     * block, for the placement group. */
    size_t slab_offset; /* of the block in it */
    size_t slab_size;
    /* It was freed, but a captured graph may read it at every launch. Only a suspend keeps it. */
    int32_t is_kept_for_graph;
} cistern_block_record;

/* In is_kept_for_graph: it is a partition's idle memory, which a save passes over. */
#define CISTERN_KEPT_FOR_PARTITION 2

/* What suspending, migrating and saving need. The core itself takes a suspended pool's pages away,
 * and meanwhile the pool's ops see them as they were. */
typedef struct cistern_pool_walk_ops {
    size_t struct_size;
    /* Calls visit on each block that is live or kept for a graph, in any order. visit calls nothing
     * of the pool's. */
    void (*walk)(void *pool, void (*visit)(const cistern_block_record *block, void *data),
                 void *data);
    /* A cistern_realloc would keep the live block at ptr, which happens to have this alignment. Not
     * 0 if walk reports at least as much from now on; else the block is replaced. */
    int32_t (*keep_alignment)(void *pool, const cistern_range *range, void *ptr, size_t alignment);
} cistern_pool_walk_ops;

/* Loading and migrating, where the addresses matter. */
typedef struct cistern_pool_placement_ops {
    size_t struct_size;
    /* Makes all these blocks live, or none. They are in order of address and do not overlap, but
     * come from a file, which any pool may have written. After a load has failed, a call with none
     * lets the pool give back the addresses that it reserved. */
    cistern_status (*place)(void *pool, const cistern_block_record *const *blocks, size_t count);
    /* Optional. The same for at least one block, at addresses that are all *shift higher, modulo
     * 2^64. It chooses those. CISTERN_UNSUPPORTED if it cannot lay the blocks out so. */
    cistern_status (*place_together)(void *pool, const cistern_block_record *const *blocks,
                                     size_t count, uintptr_t *shift);
} cistern_pool_placement_ops;

/* options and the struct itself are valid during create; the rest until destroy returns. */
typedef struct cistern_pool_args {
    size_t struct_size;
    const cistern_services *services;
    const cistern_options *options; /* the pool's own keys, streams, and backing but never auto */
    cistern_pool *owner;            /* what the services know this pool by */
    size_t limit_bytes;             /* as it opens; SIZE_MAX if there is none */
    const cistern_provider_info *provider_info;
    /* Each group is NULL if it is absent, and is followed by the first argument of its ops. */
    const cistern_virtual_memory_ops *virtual_memory; /* also NULL with backing=native */
    void *virtual_memory_provider;
    const cistern_stream_ops *streams;
    void *stream_provider;
    const cistern_capture_ops *captures;
    void *capture_provider;
    int32_t has_fallback; /* see cistern_source */
} cistern_pool_args;

/* Resuming on another device. */
typedef struct cistern_pool_rebinding_ops {
    size_t struct_size;
    /* Waits for all its streams and forgets them, and from then on uses the stream and capture
     * groups of args. Its other fields are as before, with no options; provider_info changes in
     * place. */
    cistern_status (*rebind)(void *pool, const cistern_pool_args *args);
} cistern_pool_rebinding_ops;

typedef struct cistern_pool_ops {
    size_t struct_size;
    const cistern_option *options;
    size_t option_count;

    cistern_status (*create)(const cistern_pool_args *args, void **pool);
    /* No block is live and no query is running. It gives all memory back, and removes all its
     * ranges, even those whose memory the provider would not take. */
    void (*destroy)(void *pool);
    cistern_status (*alloc)(void *pool, void *thread, size_t size, size_t alignment, void **ptr);
    cistern_status (*free)(void *pool, void *thread, const cistern_range *range, void *ptr);
    /* The live block around ptr. It takes no lock, and may race any other op. */
    cistern_status (*query)(void *pool, const cistern_range *range, const void *ptr, void **base,
                            size_t *size);
    void (*count)(void *pool, size_t *live_blocks, size_t *live_bytes);
    cistern_status (*reset)(void *pool);

    /* Optional from here on. */

    cistern_status (*trim)(void *pool, size_t keep_bytes);
    /* The group's ops table, or NULL. Every op of a group is required, unless it says so. */
    const void *(*get_group)(void *pool, cistern_pool_group group);
} cistern_pool_ops;

CISTERN_END_DECLARATIONS

#endif
