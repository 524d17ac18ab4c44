/* Arrays that are counted by reference, and that C++, Fortran and Julia pass to each other. */
#ifndef CISTERN_ARRAY_H
#define CISTERN_ARRAY_H

#include <cistern/ipc.h>

CISTERN_BEGIN_DECLARATIONS

/* An array keeps its pool open, and owns its blocks. Programs keep its addresses, so a free or a
 * moving realloc of such a block is CISTERN_BUSY, and so is a reset or a migration of its pool.
 *
 * Each call that is given a stream records it on the array. The last release frees the memory
 * behind the work on all those streams, and on the array's own, which by default is the default
 * stream. */
typedef struct cistern_array cistern_array;

#define CISTERN_ARRAY_MAX_RANK 8

typedef enum cistern_element {
    CISTERN_ELEMENT_OTHER = 0,
    CISTERN_ELEMENT_LOGICAL = 1,
    CISTERN_ELEMENT_INTEGER = 2,
    CISTERN_ELEMENT_UNSIGNED = 3,
    CISTERN_ELEMENT_REAL = 4,
    CISTERN_ELEMENT_COMPLEX = 5,
    CISTERN_ELEMENT_FORCE_32_BITS = 0x7fffffff
} cistern_element;

/* Elements follow each other with no gap. */
typedef struct cistern_shape {
    size_t struct_size;
    size_t element_bytes;
    size_t alignment; /* as for cistern_alloc */
    cistern_element element;
    int32_t is_column_major; /* the first index runs fastest */
    int64_t rank;
    int64_t extents[CISTERN_ARRAY_MAX_RANK];
    int64_t lower_bounds[CISTERN_ARRAY_MAX_RANK]; /* kept for the language that made it */
} cistern_shape;

typedef enum cistern_side {
    CISTERN_SIDE_HOST = 1,
    CISTERN_SIDE_DEVICE = 2,
    CISTERN_SIDE_FORCE_32_BITS = 0x7fffffff
} cistern_side;

typedef struct cistern_array_info {
    size_t struct_size;
    const cistern_shape *shape; /* lasts as long as the array */
    size_t bytes;
    void *device; /* what kernels use, and with a host pool that is the host's; never NULL */
    void *host;   /* NULL for device memory that is not mirrored */
    cistern_pool *pool;
    int32_t is_mirrored;
    int32_t modified; /* the sides with changes that the other lacks, or-ed together */
    void *stream;     /* its own */
} cistern_array_info;

/* One reference to an array whose elements are not set. Any stream may use it. Rather than
 * have the pool grow for each, it waits for the work on earlier arrays that have been released. A
 * size that overflows is CISTERN_OUT_OF_MEMORY. On failure *array is NULL. */
CISTERN_API cistern_status cistern_array_create(cistern_pool *pool, const cistern_shape *shape,
                                                cistern_array **array);

/* The same with a second copy for the host, from host_pool; if that is NULL, from a pinned pool
 * that is trimmed and closed with pool. There is one copy if the host can reach pool's memory, or
 * if the device is integrated and can reach the host's copy. */
CISTERN_API cistern_status cistern_array_create_mirrored(cistern_pool *pool,
                                                         cistern_pool *host_pool,
                                                         const cistern_shape *shape,
                                                         cistern_array **array);

/* The same two with a stream of the array's own. Device memory is then allocated in its order, with
 * no wait; memory that the host can reach is ready on return, as ever. In later calls NULL means
 * this stream, and any other comes after it. So it must outlast every call but the release. */
CISTERN_API cistern_status cistern_array_create_async(cistern_pool *pool,
                                                      const cistern_shape *shape, void *stream,
                                                      cistern_array **array);
CISTERN_API cistern_status cistern_array_create_mirrored_async(cistern_pool *pool,
                                                               cistern_pool *host_pool,
                                                               const cistern_shape *shape,
                                                               void *stream, cistern_array **array);

/* An array on a block of another process, as cistern_ipc_open maps it. The last release closes the
 * mapping. A shape that does not fit the block is CISTERN_INVALID_ARGUMENT. */
CISTERN_API cistern_status cistern_array_open(cistern_pool *pool, const cistern_ipc_handle *handle,
                                              const cistern_shape *shape, cistern_array **array);

/* For a stream that is to use either side of the array, and that no other call is given. Here NULL
 * is always the default stream. */
CISTERN_API cistern_status cistern_array_record_stream(cistern_array *array, void *stream);

CISTERN_API cistern_status cistern_array_retain(cistern_array *array);

/* If the last release fails, the reference stays. NULL is fine. */
CISTERN_API cistern_status cistern_array_release(cistern_array *array);

CISTERN_API cistern_status cistern_array_describe(cistern_array *array, cistern_array_info *info);

/* Says that one side of a mirrored array was changed. If the other has changes too, this and each
 * later sync or read is CISTERN_BUSY, even where there is one copy; unless overrides is not 0,
 * which gives those up. It does nothing to an array that is not mirrored. */
CISTERN_API cistern_status cistern_array_modify(cistern_array *array, cistern_side side,
                                                int32_t overrides);

/* The next five come after the work queued on stream, and are done on return. On Level Zero, a NULL
 * stream means none. Of a mirrored array they read the newer side and write the device's,
 * which gives up any changes to the host's. */

/* Brings a side up to date, copying only if the other was modified. The host's is then ready to
 * use, in any array that has one. For the device, with nothing to copy, it does not wait. */
CISTERN_API cistern_status cistern_array_sync(cistern_array *array, cistern_side side,
                                              void *stream);

/* The two must agree in element, extents and order. */
CISTERN_API cistern_status cistern_array_copy(cistern_array *dst, cistern_array *src, void *stream);

/* size must be the array's. */
CISTERN_API cistern_status cistern_array_write(cistern_array *dst, const void *src, size_t size,
                                               void *stream);
CISTERN_API cistern_status cistern_array_read(cistern_array *src, void *dst, size_t size,
                                              void *stream);

/* value is one element, in host memory. */
CISTERN_API cistern_status cistern_array_fill(cistern_array *dst, const void *value, void *stream);

/* cistern_array_copy in stream order, as cistern_copy_async. It is in order with the stream that
 * either array was made with too. Arrays of two drivers are CISTERN_UNSUPPORTED. */
CISTERN_API cistern_status cistern_array_copy_async(cistern_array *dst, cistern_array *src,
                                                    void *stream);

/* For pointers that cannot carry a handle, as Fortran's: the array's host address takes over the
 * caller's reference. */
CISTERN_API cistern_status cistern_array_detach(cistern_array *array);

/* A reference to the array that was detached with this address and size: the address's own if takes
 * is not 0, and else a new one. */
CISTERN_API cistern_status cistern_array_find(const void *host, size_t size, int32_t takes,
                                              cistern_array **array);

CISTERN_END_DECLARATIONS

#endif
