/* Sharing blocks between the processes of one user on one host. */
#ifndef CISTERN_IPC_H
#define CISTERN_IPC_H

#include <cistern/pool.h>

CISTERN_BEGIN_DECLARATIONS

/* Plain bytes: send it any way you like. It owns nothing, so nothing releases it. It is also the
 * key to the memory, and is good until its block is freed. */
typedef struct cistern_ipc_handle {
    unsigned char bytes[256];
} cistern_ipc_handle;

/* CISTERN_OK if ptr is in a live block that can be exported: one of a pool that was opened with
 * shareable. Else what cistern_ipc_export would say. */
CISTERN_API cistern_status cistern_ipc_can_export(const void *ptr);

/* ptr may be interior; the importer gets the matching interior pointer. It calls no driver. The
 * first export starts a helper thread, which ends when the last pool that has exported closes. */
CISTERN_API cistern_status cistern_ipc_export(const void *ptr, cistern_ipc_handle *handle);

/* pool names the device and context that the mapping is for, and need not be shareable. The whole
 * block is mapped. cistern_query, cistern_record_stream, copies and fills accept it, and frees
 * refuse it. Using it after the exporter's free is the caller's error. While a process has
 * mappings, open or cached, it has a helper thread that unmaps what their exporters give up.
 *
 * On failure *ptr is NULL:
 *     CISTERN_STALE             the block was freed, or its pool or process is gone
 *     CISTERN_BUSY              the exporter did not answer, or was in a suspend or a migration of
 *                               the block's pool, for all of ipc_timeout_ms
 *     CISTERN_INVALID_ARGUMENT  the bytes are no handle, or are damaged
 *     CISTERN_VERSION_MISMATCH  a Cistern with another version of the protocol made it
 *     CISTERN_UNSUPPORTED       the pool cannot map that kind of memory, or cannot reach its device
 *     CISTERN_UNAVAILABLE       the exporter is another user's, on another host, or exiting */
CISTERN_API cistern_status cistern_ipc_open(cistern_pool *pool, const cistern_ipc_handle *handle,
                                            void **ptr);

/* Once for each open, with the pointer that it gave. Until then, closing the importing pool is
 * CISTERN_BUSY. A block's last close waits for the streams that were recorded on it, and ends its
 * registrations; no other work may be pending on it. It works after the exporter's free or death.
 * NULL is fine. */
CISTERN_API cistern_status cistern_ipc_close(void *ptr);

CISTERN_END_DECLARATIONS

#endif
