/* Seeing what a pool holds, and finding overruns. */
#ifndef CISTERN_DEBUG_H
#define CISTERN_DEBUG_H

#include <cistern/pool.h>

CISTERN_BEGIN_DECLARATIONS

/* Valid during the call that is given it. */
typedef struct cistern_live_block {
    size_t struct_size;
    void *base;
    size_t size;       /* usable size */
    const char *label; /* empty if it has none */
} cistern_live_block;

/* Lists the live blocks, and then calls visit on each, by address. No lock is held, so visit may
 * call Cistern, and free the block; other threads may have freed it meanwhile. */
CISTERN_API cistern_status cistern_pool_walk(cistern_pool *pool,
                                             void (*visit)(const cistern_live_block *block,
                                                           void *user_data),
                                             void *user_data);

/* Calls visit on each open pool, newest first, with no lock held. The pool is borrowed until visit
 * returns: its last close waits for that, so visit must not make it. */
CISTERN_API cistern_status cistern_pool_list(void (*visit)(cistern_pool *pool, void *user_data),
                                             void *user_data);

/* Calls receive once, with a JSON object of the pool's effective settings, its statistics and what
 * each label holds. The text lasts until receive returns. */
CISTERN_API cistern_status cistern_pool_json(cistern_pool *pool,
                                             void (*receive)(const char *json, void *user_data),
                                             void *user_data);

/* For a pool with debug=on; any other is CISTERN_UNSUPPORTED. It checks every live block's guard
 * bytes and every delayed block's poison, and waits for none of the caller's streams. It is
 * CISTERN_CORRUPTED if that, or any check since the last call, has found damage. */
CISTERN_API cistern_status cistern_pool_verify(cistern_pool *pool);

CISTERN_END_DECLARATIONS

#endif
