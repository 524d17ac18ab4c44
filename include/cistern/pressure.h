/* Asking other libraries for memory before an allocation fails. */
#ifndef CISTERN_PRESSURE_H
#define CISTERN_PRESSURE_H

#include <cistern/pool.h>

CISTERN_BEGIN_DECLARATIONS

/* The pool has no room for size bytes: free what you can spare, in it or on its device. It runs on
 * the allocating thread, on several at once if need be, with no lock held. It may call Cistern, but
 * not close that pool; an allocation of its own that fails calls no callback. The thread may be
 * capturing a graph. */
typedef void (*cistern_pressure_callback)(cistern_pool *pool, size_t size, void *user_data);

/* For every pool. An allocation that would fail, or use its fallback, first trims the other pools
 * that draw on the same memory, then calls the callbacks, oldest first, and tries again after each.
 * Adding the same pair again does nothing. */
CISTERN_API cistern_status cistern_pressure_add_callback(cistern_pressure_callback callback,
                                                         void *user_data);

/* Once it returns, the callback is not running with this data on another thread, and is not called
 * again. So two callbacks must not remove each other. Called from a callback, it does not wait for
 * a pair that was removed already. A pair that was never added is fine. */
CISTERN_API void cistern_pressure_remove_callback(cistern_pressure_callback callback,
                                                  void *user_data);

CISTERN_END_DECLARATIONS

#endif
