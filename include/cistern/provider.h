/* Providers: a runtime's own context or ops table, and what a device can do. */
#ifndef CISTERN_PROVIDER_H
#define CISTERN_PROVIDER_H

#include <cistern/pool.h>

CISTERN_BEGIN_DECLARATIONS

typedef struct cistern_provider cistern_provider;

/* One entry of an injected ops table, under the vendor's exact exported name. */
typedef struct cistern_symbol {
    const char *name;
    void (*address)(void);
} cistern_symbol;

/* Fills a cistern_symbol from a function: CISTERN_SYMBOL(cuMemFree). Where the vendor's header
 * renames the function with a macro, the entry gets the new name, here "cuMemFree_v2". */
#define CISTERN_SYMBOL(function) CISTERN_SYMBOL_EXPANDED(function)
#ifdef __cplusplus
#define CISTERN_SYMBOL_EXPANDED(function) \
    { #function, reinterpret_cast < void (*)()>(function) }
#else
#define CISTERN_SYMBOL_EXPANDED(function) \
    { #function, (void (*)(void))(function) }
#endif

/* Every field but struct_size may be zero. The table is copied; context and device are borrowed. */
typedef struct cistern_provider_setup {
    size_t struct_size;
    void *context;
    void *device;
    const cistern_symbol *symbols;
    size_t symbol_count;
    cistern_provider *upstream; /* the provider that a stacked one wraps */
} cistern_provider_setup;

/* How a provider found its vendor's functions. */
typedef enum cistern_driver_route {
    CISTERN_ROUTE_NONE = 0,     /* it needs no driver */
    CISTERN_ROUTE_INJECTED = 1, /* the caller's ops table */
    CISTERN_ROUTE_GLOBAL = 2,   /* the program linked it, or opened it RTLD_GLOBAL */
    CISTERN_ROUTE_LOADED = 3,   /* the program opened it RTLD_LOCAL */
    CISTERN_ROUTE_OPENED = 4,   /* the provider opened it */
    CISTERN_ROUTE_FORCE_32_BITS = 0x7fffffff
} cistern_driver_route;

/* The strings are never NULL, and last as long as the provider. */
typedef struct cistern_provider_info {
    size_t struct_size;
    const char *name; /* as in a spec: "os", "cuda:0" */
    const char *device_name;
    const char *driver_path; /* empty if there is no such file */
    cistern_driver_route driver_route;
    cistern_memory_kind kind;
    int32_t device;           /* -1 for a provider that has no devices */
    int32_t device_count;     /* how many devices its driver sees */
    size_t total_bytes;       /* what a limit in percent refers to; 0 if unknown */
    size_t granularity_bytes; /* the unit in which memory really comes and goes; a power of two */
    size_t alignment_bytes;   /* what every allocation from it is aligned to; a power of two */
    uint64_t flags;
    const char *pci_address;      /* as "0000:3b:00.0"; empty if it is unknown, or there is none */
    size_t block_alignment_bytes; /* the least that a pool gives a block; a power of two */
} cistern_provider_info;

/* In flags: a forked child shares the memory with its parent, instead of getting a copy. */
#define CISTERN_PROVIDER_SHARED_MAPPING UINT64_C(1)
/* The device has no memory of its own: what it uses, the host lacks. */
#define CISTERN_PROVIDER_INTEGRATED UINT64_C(2)
/* The device's managed pages move, on demand, to whichever side touches them. */
#define CISTERN_PROVIDER_MANAGED_MIGRATES UINT64_C(4)
/* A page may be mapped at several addresses at once, and keeps its contents when it is unmapped. */
#define CISTERN_PROVIDER_ALIASES_PAGES UINT64_C(8)
/* It was made with the key shareable, so all its memory can be exported. The core sets this. */
#define CISTERN_PROVIDER_SHAREABLE UINT64_C(16)
/* It can wait for all work in a context without spoiling a capture there. */
#define CISTERN_PROVIDER_GENTLE_FENCE UINT64_C(32)
/* Other devices reach its plain allocations alone, and not its pages. */
#define CISTERN_PROVIDER_PRIVATE_PAGES UINT64_C(64)
/* Work on any part of a managed allocation takes all of it from the host, so two blocks must not
 * share one. */
#define CISTERN_PROVIDER_MIGRATES_WHOLE UINT64_C(128)
/* A queued copy reads or writes plain host memory only when it runs, so the core waits for it. */
#define CISTERN_PROVIDER_QUEUES_HOST_COPIES UINT64_C(512)
/* Its driver may keep freed memory for this process for some seconds, before others can have it. */
#define CISTERN_PROVIDER_RELEASES_LATE UINT64_C(1024)
/* Each page must be of granularity_bytes. */
#define CISTERN_PROVIDER_EQUAL_PAGES UINT64_C(2048)
/* A plain allocation that another process has opened cannot go back to the driver. So it stays in
 * its pool, as if pinned, until that closes. */
#define CISTERN_PROVIDER_KEEPS_EXPORTS UINT64_C(4096)
/* A reset of the device takes its pages too, and not just its plain allocations. */
#define CISTERN_PROVIDER_RESET_TAKES_PAGES UINT64_C(8192)
/* Freeing a plain allocation waits for no work on the device. */
#define CISTERN_PROVIDER_GENTLE_FREE UINT64_C(16384)

/* What a provider may offer beyond plain allocation. */
typedef enum cistern_feature {
    CISTERN_FEATURE_VIRTUAL_MEMORY = 1,
    CISTERN_FEATURE_STREAMS = 2,
    CISTERN_FEATURE_TRANSFERS = 3,
    CISTERN_FEATURE_CLASSIFICATION = 4,
    CISTERN_FEATURE_HINTS = 5,        /* prefetch and advice */
    CISTERN_FEATURE_REGISTRATION = 6, /* pinning the caller's memory */
    CISTERN_FEATURE_PEERS = 7,
    CISTERN_FEATURE_FALLBACK = 8,      /* a second kind of memory, for when its own runs out */
    CISTERN_FEATURE_CAPTURES = 9,      /* telling graph captures apart, and when a graph is gone */
    CISTERN_FEATURE_SHARING = 10,      /* plain allocations, between processes */
    CISTERN_FEATURE_PAGE_SHARING = 11, /* the same for pages of virtual memory */
    CISTERN_FEATURE_DMA_BUF = 12,
    CISTERN_FEATURE_FORCE_32_BITS = 0x7fffffff
} cistern_feature;

/* spec has the provider's own keys, and may have shareable; the pool's go to cistern_pool_create.
 * setup may be NULL. On failure *provider is NULL. */
CISTERN_API cistern_status cistern_provider_create(const char *spec,
                                                   const cistern_provider_setup *setup,
                                                   cistern_provider **provider);

/* Pools and stacked providers hold references of their own. NULL is fine. */
CISTERN_API void cistern_provider_release(cistern_provider *provider);

/* options is a key=value list like a spec's, or NULL. */
CISTERN_API cistern_status cistern_pool_create(cistern_provider *provider, const char *options,
                                               cistern_pool **pool);

/* The pool's provider, borrowed until the pool closes. NULL if pool is not an open pool. */
CISTERN_API cistern_provider *cistern_pool_provider(cistern_pool *pool);

CISTERN_API cistern_status cistern_provider_describe(cistern_provider *provider,
                                                     cistern_provider_info *info);

/* CISTERN_OK, or CISTERN_UNSUPPORTED with the reason in cistern_last_error. */
CISTERN_API cistern_status cistern_provider_supports(cistern_provider *provider,
                                                     cistern_feature feature);

/* What is free now of total_bytes: the host's for host and pinned memory and for an integrated
 * device's managed memory, and else the device's, which needs and so creates a context. */
CISTERN_API cistern_status cistern_provider_available(cistern_provider *provider,
                                                      size_t *available_bytes);

CISTERN_END_DECLARATIONS

#endif
