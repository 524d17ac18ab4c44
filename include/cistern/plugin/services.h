/* What the core does for a plugin, which therefore never links it. */
#ifndef CISTERN_PLUGIN_SERVICES_H
#define CISTERN_PLUGIN_SERVICES_H

#include <cistern/log.h>
#include <cistern/plugin/options.h>
#include <cistern/pool.h>

CISTERN_BEGIN_DECLARATIONS

/* Addresses that a pool has put in the address map. It never changes. It can be read until
 * range_remove, and by a query that was given it until that returns. Nothing keeps it for the other
 * ops: two frees of one block that race are the caller's fault, and the later may read a removed
 * range, which the core leaves alone until 64 more have been removed. */
typedef struct cistern_range {
    size_t struct_size;
    void *base;
    size_t size;
    void *cookie; /* the pool's own */
} cistern_range;

/* A provider's handle for one physical allocation. */
typedef uint64_t cistern_page;

/* Which memory a segment may be, where the provider has a fallback. A pool that can make room by
 * other means asks for its own first, and for the fallback only when those have failed. The core
 * grants the fallback only in a second try at an allocation, once it has looked for room itself. */
typedef enum cistern_source {
    CISTERN_SOURCE_ANY = 0, /* its own, or else the fallback */
    CISTERN_SOURCE_OWN = 1,
    CISTERN_SOURCE_FALLBACK = 2, /* CISTERN_UNSUPPORTED, with no message, if it is not to be had */
    CISTERN_SOURCE_FORCE_32_BITS = 0x7fffffff
} cistern_source;

#define CISTERN_PCI_ADDRESS_BYTES 32

/* The table lasts as long as the process. Keep it in the provider or pool, not in a global: two
 * copies of the core may share one plugin. */
typedef struct cistern_services {
    size_t struct_size;

    /* Sets this thread's message and returns status. The arguments may include last_error(). */
    cistern_status (*fail)(cistern_status status, const char *format, ...) CISTERN_PRINTF(2, 3);
    const char *(*last_error)(void);
    void (*log)(cistern_log_level level, const char *format, ...) CISTERN_PRINTF(2, 3);

    /* A key's value, or else its default; NULL and 0 if it has neither. */
    const char *(*option_text)(const cistern_options *options, const char *key);
    uint64_t (*option_number)(const cistern_options *options, const char *key);

    /* An environment variable, read like a boolean key: 0 if it is unset or empty. */
    cistern_status (*boolean_variable)(const char *name, int *value);

    /* Zeroed host memory that does not come from malloc, aligned to 64 bytes from that size up and
     * to 16 below. A large piece costs only the pages that are touched. NULL, with the message
     * set, if there is none. */
    void *(*bookkeeping_alloc)(size_t size);
    void (*bookkeeping_free)(void *ptr, size_t size);

    /* What this process may use of the host's memory: all of it, or its cgroup's share. */
    void (*host_capacity)(size_t *total_bytes, size_t *available_bytes);

    /* Writes the pci_address of the device that a provider's spec names, such as "cuda:1". */
    cistern_status (*locate_device)(const char *spec, char address[CISTERN_PCI_ADDRESS_BYTES]);

    /* The rest is for pools. */

    /* The provider's alloc, free, create_page and release_page, counted in the pool's held bytes.
     * A segment's size is a positive multiple of the provider's alignment_bytes, and a page's of
     * its granularity_bytes. A request that would pass the limit is CISTERN_OUT_OF_MEMORY. */
    cistern_status (*segment_alloc)(cistern_pool *owner, size_t size, cistern_source source,
                                    void **ptr);
    cistern_status (*segment_free)(cistern_pool *owner, void *ptr, size_t size);
    cistern_status (*page_create)(cistern_pool *owner, size_t size, cistern_page *page);
    cistern_status (*page_release)(cistern_pool *owner, cistern_page page, size_t size);
    size_t (*held_bytes)(const cistern_pool *owner);
    /* The most that the provider could give now; SIZE_MAX unless it is known for sure. */
    size_t (*room_bytes)(const cistern_pool *owner);

    /* Whether the program has pinned a page or segment that the range touches. The core refuses to
     * unmap or free that one, with CISTERN_BUSY. Memory with no live block gets no new pin. */
    int (*is_pinned)(const cistern_pool *owner, const void *base, size_t size);

    /* Adds one to moved_pages in the statistics. */
    void (*count_moved_page)(cistern_pool *owner);

    /* Routes calls on these addresses to the pool. A range either overlaps no other, or lies
     * inside one and hides that part of it. Remove it before its memory goes back. */
    cistern_status (*range_insert)(cistern_pool *owner, void *base, size_t size, void *cookie,
                                   const cistern_range **range);
    void (*range_remove)(const cistern_range *range);
    /* The pool's range around ptr, which must be in one that stays meanwhile. It takes no lock. */
    const cistern_range *(*range_find)(const cistern_pool *owner, const void *ptr);

    /* Returns once every query that had begun has ended. Call it between unlinking bookkeeping
     * that a query reads and freeing it. */
    void (*wait_for_queries)(void);

    /* A full memory fence on every running thread, so that a fast path needs only a compiler
     * fence. NULL where the system has none. */
    void (*fence_threads)(void);

    /* For a pool that calls a library which takes its own locks at a fork, and has by now set that
     * up: pools then pause before it does, and resume after. library is any address in it. */
    cistern_status (*precede_fork_handlers)(const void *library);

    /* For a query or a record on a stream that the call in hand did not name, which another thread
     * may be about to capture. While a bracket is open on it, on any pool, or for NULL on any
     * stream, this is CISTERN_UNSUPPORTED, except to the thread that is in the capture group's
     * begin for that stream. Otherwise it returns use(data), and a bracket that is being opened
     * waits for that. So use must not wait for the device, open a bracket, fork or throw. The
     * pool's lock may be held, and several threads may borrow one stream at once. */
    cistern_status (*borrow_stream)(const cistern_pool *owner, void *stream,
                                    cistern_status (*use)(void *data), void *data);

    /* Whether the file name of a library that the process has loaded starts with this. */
    int (*has_library)(const char *start);

    /* Whether the allocation in hand would rather wait on the host for memory that has work
     * pending, than have the pool grow on and on while the host runs ahead of the device. */
    int (*is_patient)(void);

    /* The cap on this process's addresses, as by ulimit -v; SIZE_MAX if there is none. */
    size_t (*address_limit_bytes)(void);

    /* The pool's limit, which the program may have changed since it opened. */
    size_t (*limit_bytes)(const cistern_pool *owner);

    /* Maps a page at reserved addresses, with its contents, in place of its one mapping. */
    cistern_status (*page_move)(cistern_pool *owner, cistern_page page, void *from, void *to,
                                size_t size);
    /* Whether page_move is worth a try. It may still be CISTERN_UNSUPPORTED. */
    int (*can_move_pages)(const cistern_pool *owner);

    /* Lets the system have the RAM behind idle memory, which stays mapped and held, and loses its
     * contents. 0 if the provider never can; anything else promises nothing. */
    int (*discard)(cistern_pool *owner, void *ptr, size_t size);

    /* Whether any of the pool's blocks has been exported. An import takes a time for each page. */
    int (*has_exported)(const cistern_pool *owner);
} cistern_services;

CISTERN_END_DECLARATIONS

#endif
