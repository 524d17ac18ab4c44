/* Taking a pool's memory away and giving it back, moving its blocks, and saving them.
 *
 * Each call on a pool is all or nothing: after a failure the data is whole where it was, and the
 * call can be made again. options is a key=value list like a spec's, or NULL.
 *
 * Suspend, migrate and save first wait for all work in the pool's context, so none may be queued
 * meanwhile, and no capture may be running. Until they return, the pool's allocations are
 * CISTERN_BUSY, and other threads' frees wait. The same goes for a resume. */
#ifndef CISTERN_MIGRATION_H
#define CISTERN_MIGRATION_H

#include <cistern/pool.h>

CISTERN_BEGIN_DECLARATIONS

/* Gives the pool's memory back to its provider, and keeps its addresses. Until the resume, frees
 * and queries work, and allocations and copies are CISTERN_BUSY. Exported handles go stale. A pin,
 * or a block that is registered, open in another process or drawn on by another pool, makes it
 * CISTERN_BUSY. A pool that takes plain allocations cannot keep addresses, and is
 * CISTERN_UNSUPPORTED. Suspending again does nothing. With callers=wait, allocations, copies, fills
 * and exports wait for the resume instead of failing. */
CISTERN_API cistern_status cistern_pool_suspend(cistern_pool *pool, const char *options);

/* Every live block is where it was. For a pool that is not suspended it does nothing, and to ask
 * for another device is CISTERN_INVALID_ARGUMENT. */
CISTERN_API cistern_status cistern_pool_resume(cistern_pool *pool, const char *options);

/* Where blocks were, and where they went. It holds no reference to either pool. */
typedef struct cistern_relocation cistern_relocation;

/* Moves every live block, with its alignment, handle and label, and leaves from empty and trimmed.
 * It is CISTERN_BUSY as a suspend is, and while arrays or captured graphs have its addresses. A
 * free that has waited for it is CISTERN_UNKNOWN_POINTER, and the block lives on at its new
 * address. map may be NULL; else on failure *map is NULL. */
CISTERN_API cistern_status cistern_pool_migrate(cistern_pool *from, cistern_pool *to,
                                                const char *options, cistern_relocation **map);

/* Writes the live blocks to a file. What was at path stays until the new file is whole on disk. It
 * is CISTERN_BUSY while a captured graph may read a block that was freed. */
CISTERN_API cistern_status cistern_pool_save(cistern_pool *pool, const char *path,
                                             const char *options);

/* Adds the file's blocks to the pool. The whole file is verified first: CISTERN_INVALID_ARGUMENT if
 * it is no checkpoint, CISTERN_IO_ERROR if it is damaged or cut short, CISTERN_VERSION_MISMATCH if
 * a later Cistern wrote it. map is as for a migration. */
CISTERN_API cistern_status cistern_pool_load(cistern_pool *pool, const char *path,
                                             const char *options, cistern_relocation **map);

/* Fills each labelled block of the pool from the file's block with that label, and adds none. It
 * waits as a save does, and verifies the file as a load does. No block changes unless each has a
 * match: CISTERN_STALE if the file lacks a label; CISTERN_INVALID_ARGUMENT if none is labelled, two
 * share a label, or a size differs. Two arrays are compared by their bytes, and other blocks by
 * their usable sizes. If the disk or the driver fails after that, some may have changed. */
CISTERN_API cistern_status cistern_pool_restore(cistern_pool *pool, const char *path,
                                                const char *options);

/* Interior pointers keep their offset, and NULL stays NULL. An address that was in none of the
 * blocks is CISTERN_UNKNOWN_POINTER. It takes no end pointers: those are for the next two. */
CISTERN_API cistern_status cistern_relocate(const cistern_relocation *map, const void *old_ptr,
                                            void **new_ptr);

/* Moves old_ptr as far as the block around old_anchor has moved, wherever it points: one past that
 * block's end, or before its start. */
CISTERN_API cistern_status cistern_relocate_from(const cistern_relocation *map,
                                                 const void *old_anchor, const void *old_ptr,
                                                 void **new_ptr);

/* arguments is as for cuLaunchKernel: the address of each argument's value. The values whose
 * is_pointer is not 0 are translated in place. One that was in no block, nor just past one's end,
 * is left as it is. On failure all are.
 *
 * One block's end may be the next one's start. A heap keeps such neighbours together if it can, so
 * either meaning gives the same address. If they have parted, such a value is
 * CISTERN_INVALID_ARGUMENT, unless its is_pointer is one of these two. */
#define CISTERN_POINTER_INSIDE 2
#define CISTERN_POINTER_PAST_END 3
CISTERN_API cistern_status cistern_relocate_arguments(const cistern_relocation *map,
                                                      void *const *arguments,
                                                      const unsigned char *is_pointer,
                                                      size_t count);

/* NULL is fine. */
CISTERN_API void cistern_relocation_destroy(cistern_relocation *map);

/* It runs on the thread that made the call, from 0 up to done_bytes == total_bytes. It may ask for
 * statistics. It must not wait for a thread that may be freeing the pool's blocks. */
typedef void (*cistern_progress_callback)(cistern_pool *pool, size_t done_bytes, size_t total_bytes,
                                          void *user_data);

/* For the calls above that start from now on; for a migration, it is from's. NULL removes it. */
CISTERN_API cistern_status cistern_pool_set_progress_callback(cistern_pool *pool,
                                                              cistern_progress_callback callback,
                                                              void *user_data);

typedef struct cistern_checkpoint_info {
    size_t struct_size;
    uint32_t version;         /* of the file's format */
    cistern_memory_kind kind; /* of the pool that was saved */
    size_t block_count;
    size_t data_bytes;
} cistern_checkpoint_info;

/* Valid during the call that is given it. */
typedef struct cistern_saved_block {
    size_t struct_size;
    uint64_t address;
    size_t size;
    size_t alignment;
    uint64_t handle;   /* 0 if it has none */
    const char *label; /* empty if it has none */
} cistern_saved_block;

/* Verifies the whole file as a load does, and only then calls visit on each block, by address. info
 * and visit may be NULL. */
CISTERN_API cistern_status cistern_checkpoint_inspect(
    const char *path, cistern_checkpoint_info *info,
    void (*visit)(const cistern_saved_block *block, void *user_data), void *user_data);

CISTERN_END_DECLARATIONS

#endif
