/* The provider ABI: coarse memory from a driver or the OS. */
#ifndef CISTERN_PLUGIN_PROVIDER_H
#define CISTERN_PLUGIN_PROVIDER_H

#include <cistern/managed.h>
#include <cistern/plugin/services.h>
#include <cistern/provider.h>

CISTERN_BEGIN_DECLARATIONS

/* Every op may be called from any thread, and from several at once, but for create, describe and
 * destroy, which have their instance to themselves. An op that fails sets the message through
 * services->fail and changes nothing. Every op of a group is required; any that a later release
 * adds will be optional. */

/* CISTERN_FEATURE_VIRTUAL_MEMORY. Sizes and addresses are multiples of granularity_bytes. */
typedef struct cistern_virtual_memory_ops {
    size_t struct_size;
    cistern_status (*reserve)(void *provider, size_t size, void **base);
    /* Takes a whole reservation, with nothing mapped in it. */
    cistern_status (*unreserve)(void *provider, void *base, size_t size);
    cistern_status (*create_page)(void *provider, size_t size, cistern_page *page);
    cistern_status (*release_page)(void *provider, cistern_page page, size_t size);
    /* Maps a whole page, ready to read and write. */
    cistern_status (*map)(void *provider, void *address, cistern_page page, size_t size);
    /* Unmaps a whole page, without waiting for work on it. Its contents may be lost: see
     * CISTERN_PROVIDER_ALIASES_PAGES. */
    cistern_status (*unmap)(void *provider, void *address, cistern_page page, size_t size);
    /* Reserves exactly these addresses. CISTERN_BUSY if they are not to be had. */
    cistern_status (*reserve_at)(void *provider, void *base, size_t size);
} cistern_virtual_memory_ops;

typedef struct cistern_stream_info {
    size_t struct_size;
    uint64_t id; /* the same for two handles exactly when they are the same stream */
    uint64_t flags;
} cistern_stream_info;

/* The handle can never be destroyed, and means this stream on every thread. */
#define CISTERN_STREAM_PERMANENT UINT64_C(1)
/* The handle means this stream on the calling thread alone. */
#define CISTERN_STREAM_PER_THREAD UINT64_C(2)
/* The driver has no stream ids, so a destroyed stream may have had the same id. */
#define CISTERN_STREAM_ID_REUSED UINT64_C(4)
/* Work queued on it now would go into a graph. The id is not set. */
#define CISTERN_STREAM_CAPTURING UINT64_C(8)
/* Two threads must not use the handle at once, so a pool uses it only in calls that are given it.
 * record_event_everywhere may use it too, and so must not be called once the stream is released. */
#define CISTERN_STREAM_EXCLUSIVE UINT64_C(16)
/* wait_event may not hold it back while the event's stream is being destroyed. So a pool gives it
 * another stream's memory only once that stream's work has run. */
#define CISTERN_STREAM_MAY_SKIP_WAITS UINT64_C(32)

/* CISTERN_FEATURE_STREAMS. The query ops answer CISTERN_BUSY, with no message, for "not yet". An op
 * on a permanent stream that would spoil another stream's capture is CISTERN_UNSUPPORTED. */
typedef struct cistern_stream_ops {
    size_t struct_size;
    cistern_status (*create_stream)(void *provider, void **stream);
    cistern_status (*destroy_stream)(void *provider, void *stream);
    /* With streams=checked this runs in every stream-ordered call, so it must be quick. */
    cistern_status (*describe_stream)(void *provider, void *stream, cistern_stream_info *info);
    cistern_status (*query_stream)(void *provider, void *stream);
    cistern_status (*synchronize_stream)(void *provider, void *stream);

    /* An event is recorded only on the stream that it was created for, any number of times. */
    cistern_status (*create_event)(void *provider, void *stream, void **event);
    cistern_status (*destroy_event)(void *provider, void *event);
    cistern_status (*record_event)(void *provider, void *event, void *stream);
    /* Puts the event behind all work queued so far in its stream's context, on destroyed streams
     * too. It may wait for that work, so it is a last resort. may_wait is not 0 if the caller's
     * next use of the event is synchronize_event, to which the wait may then be left. With that and
     * CISTERN_PROVIDER_GENTLE_FENCE, it spoils no capture. */
    cistern_status (*record_event_everywhere)(void *provider, void *event, int32_t may_wait);
    cistern_status (*query_event)(void *provider, void *event);
    cistern_status (*synchronize_event)(void *provider, void *event);
    /* Work queued on stream from now on waits for the event's latest record. The host does not. */
    cistern_status (*wait_event)(void *provider, void *stream, void *event);
} cistern_stream_ops;

/* CISTERN_FEATURE_TRANSFERS. They are queued on stream, so the group needs the stream group. */
typedef struct cistern_transfer_ops {
    size_t struct_size;
    /* Each side is plain host memory or any memory of this provider's driver. */
    cistern_status (*copy)(void *provider, void *dst, const void *src, size_t size, void *stream);
    /* pattern_size is 1, 2 or 4, and dst and size are multiples of it. If 2 or 4 is
     * CISTERN_UNSUPPORTED, the core does with copies. */
    cistern_status (*fill)(void *provider, void *dst, const void *pattern, size_t pattern_size,
                           size_t size, void *stream);
    /* From the device of another provider, which has this op and this scope too, to this one's. If
     * it is CISTERN_UNSUPPORTED, the core goes through the host. */
    cistern_status (*copy_peer)(void *provider, void *dst, void *src_provider, const void *src,
                                size_t size, void *stream);
    /* Optional. A stream for transfers that are done on return, which the program's streams do not
     * hold back. The stream group's ops take it. Without this op, that group makes one. */
    cistern_status (*create_stream)(void *provider, void **stream);
} cistern_transfer_ops;

/* CISTERN_FEATURE_CLASSIFICATION */
typedef struct cistern_classification_ops {
    size_t struct_size;
    /* What the driver says of an address: CISTERN_MEMORY_UNKNOWN if it is not the driver's. It
     * keeps no context. CISTERN_UNAVAILABLE or CISTERN_UNSUPPORTED if it can no longer ask. */
    cistern_status (*classify)(void *provider, const void *ptr, cistern_memory_kind *kind,
                               int32_t *device);
    /* Any address, never NULL, that is the same for all providers that would give the same answers
     * and can copy each other's memory. */
    const void *(*scope)(void *provider);
} cistern_classification_ops;

/* CISTERN_FEATURE_HINTS. The range is managed memory, and device is CISTERN_DEVICE_HOST or below
 * device_count. Advice that needs no device gets the provider's own. */
typedef struct cistern_hint_ops {
    size_t struct_size;
    cistern_status (*prefetch)(void *provider, const void *ptr, size_t size, int32_t device,
                               void *stream);
    cistern_status (*advise)(void *provider, const void *ptr, size_t size, cistern_advice advice,
                             int32_t device);
} cistern_hint_ops;

/* CISTERN_FEATURE_REGISTRATION. unpin takes a whole range that was pinned. */
typedef struct cistern_registration_ops {
    size_t struct_size;
    cistern_status (*pin)(void *provider, void *ptr, size_t size);
    cistern_status (*unpin)(void *provider, void *ptr, size_t size);
} cistern_registration_ops;

/* CISTERN_FEATURE_PEERS */
typedef struct cistern_peer_ops {
    size_t struct_size;
    /* Gives another device, below device_count, access to all its memory, present and future. */
    cistern_status (*allow)(void *provider, int32_t device);
} cistern_peer_ops;

/* CISTERN_FEATURE_FALLBACK. The provider's free takes this memory too. */
typedef struct cistern_fallback_ops {
    size_t struct_size;
    cistern_status (*alloc)(void *provider, size_t size, void **ptr);
    /* Of any address that the provider has given out or reserved. */
    cistern_memory_kind (*kind_at)(void *provider, const void *ptr);
} cistern_fallback_ops;

/* CISTERN_FEATURE_CAPTURES. Neither op harms a capture. */
typedef struct cistern_capture_ops {
    size_t struct_size;
    /* The same for all streams of one capture, and never reused; 0 if the stream is in none. */
    cistern_status (*identify)(void *provider, void *stream, uint64_t *id);
    /* Has gone(data) called once, on any thread, when the stream's graph can never run again. It is
     * not called after a failure, such as CISTERN_UNSUPPORTED where the driver cannot tell. */
    cistern_status (*watch)(void *provider, void *stream, void (*gone)(void *data), void *data);
} cistern_capture_ops;

/* What another process needs to map one page or plain allocation. The core carries it across, and
 * owns the descriptor on both sides: an export gives a new one, and an import borrows it. An export
 * gets the struct with no descriptor, offset 0 and the size that is asked for. */
typedef struct cistern_ticket {
    size_t struct_size;
    size_t size;        /* of all that the importer maps */
    size_t offset;      /* where in that the exported address is */
    int32_t descriptor; /* -1 if there is none */
    unsigned char bytes[128];
} cistern_ticket;

typedef struct cistern_sharing_info {
    size_t struct_size;
    char family[16]; /* providers with the same bytes here take each other's tickets */
    uint64_t flags;
} cistern_sharing_info;

/* The exporting process cannot open its own plain allocations, and so uses them in place. */
#define CISTERN_SHARING_NOT_WITH_ITSELF UINT64_C(1)

/* CISTERN_FEATURE_SHARING. Only a provider that was created with CISTERN_CREATE_SHAREABLE is asked
 * to export, on the core's helper thread. Any may be asked to import. A UUID has 16 bytes. */
typedef struct cistern_sharing_ops {
    size_t struct_size;
    /* It calls no driver. */
    void (*describe)(void *provider, cistern_sharing_info *info);
    cistern_status (*identify_device)(void *provider, unsigned char *uuid);
    /* CISTERN_UNSUPPORTED unless it sees that device, and its own can reach that one's memory. */
    cistern_status (*find_device)(void *provider, const unsigned char *uuid, int32_t *device);
    /* The range lies in one allocation. Exporting it again must not add to what is held. */
    cistern_status (*export_segment)(void *provider, void *ptr, size_t size,
                                     cistern_ticket *ticket);
    cistern_status (*open_segment)(void *provider, const cistern_ticket *ticket, void **base);
    cistern_status (*close_segment)(void *provider, void *base, size_t size);
} cistern_sharing_ops;

/* CISTERN_FEATURE_PAGE_SHARING. It needs the sharing group. Unless one provider has both this and
 * the virtual memory group, a shareable pool takes plain allocations. */
typedef struct cistern_page_sharing_ops {
    size_t struct_size;
    cistern_status (*export_page)(void *provider, cistern_page page, cistern_ticket *ticket);
    /* For the importer, and as in the virtual memory group. */
    cistern_status (*reserve)(void *provider, size_t size, void **base);
    cistern_status (*unreserve)(void *provider, void *base, size_t size);
    cistern_status (*map)(void *provider, void *address, const cistern_ticket *ticket);
    cistern_status (*unmap)(void *provider, void *address, size_t size);
} cistern_page_sharing_ops;

/* CISTERN_FEATURE_DMA_BUF */
typedef struct cistern_dma_buf_ops {
    size_t struct_size;
    /* Of one plain allocation, or a run of whole pages. It sets the descriptor, and the offset. */
    cistern_status (*export_range)(void *provider, void *ptr, size_t size, cistern_ticket *ticket);
} cistern_dma_buf_ops;

/* The provider that a stacked one wraps: upstream->ops->alloc(upstream->provider, size, &ptr).
 *
 * ops has alloc, free, get_group, available, discard, zero and move_page, and nothing else. They
 * serve what the upstream inherits too, so get_group gives a whole table or fails. The first
 * argument of every op in such a table is provider, and copy_peer's src_provider is that of the
 * source's upstream. */
typedef struct cistern_upstream {
    size_t struct_size;
    void *provider;
    const struct cistern_provider_ops *ops;
    const cistern_provider_info *info;
} cistern_upstream;

/* Valid during create alone, except for services and upstream, which last until destroy returns. */
typedef struct cistern_provider_args {
    size_t struct_size;
    const cistern_services *services;
    const cistern_options *options;
    const cistern_provider_setup *setup; /* never NULL, and zeroed where the caller gave nothing */
    int32_t device;                      /* -1 if the spec names none */
    int32_t sub_device;                  /* -1 if the spec names none */
    /* The setup's; else, if the provider declares the text key "upstream", the one that it names;
     * else NULL. */
    const cistern_upstream *upstream;
    uint64_t flags;
} cistern_provider_args;

/* In flags, for the GPU providers alone: it will only classify, and must not start the driver. */
#define CISTERN_CREATE_OBSERVER UINT64_C(1)
/* All its memory is to be exportable. A provider with the sharing group sees to that, or fails. */
#define CISTERN_CREATE_SHAREABLE UINT64_C(2)

typedef struct cistern_provider_ops {
    size_t struct_size;
    const cistern_option *options;
    size_t option_count;

    cistern_status (*create)(const cistern_provider_args *args, void **provider);
    void (*destroy)(void *provider);
    /* Called once. info is zeroed, or else a copy of the upstream's, and at least as long as in the
     * first release; kind is required. The core sets name. Left at 0, alignment_bytes is that of
     * max_align_t, granularity_bytes is alignment_bytes, and the strings are empty. The core
     * raises block_alignment_bytes to 16 for host memory, and else to 256. With device_count 0 and
     * no device in the spec, a device of 0 becomes -1. */
    cistern_status (*describe)(void *provider, cistern_provider_info *info);
    /* size is a multiple of alignment_bytes, and so must the address be: the core gives any other
     * back and fails. free gets the same address and size. */
    cistern_status (*alloc)(void *provider, size_t size, void **ptr);
    cistern_status (*free)(void *provider, void *ptr, size_t size);

    /* Optional from here on. */

    /* The feature's ops table, or CISTERN_UNSUPPORTED with the reason, as for an unknown one. A
     * stacked provider may succeed with NULL, and the upstream then serves the feature. Without
     * this op it serves all but virtual memory and fallback, which give memory that alloc never
     * sees. */
    cistern_status (*get_group)(void *provider, cistern_feature feature, const void **ops);
    /* Without it, the upstream answers. */
    cistern_status (*available)(void *provider, size_t *available_bytes);

    /* Of a stack, only the lowest provider is asked these three. */

    /* Why a pool with backing=auto that opens now should take plain allocations, though there is
     * virtual memory; else NULL. The text is a clause, and is copied at once. */
    const char *(*why_plain)(void *provider);
    /* Fails if something outside Cistern may go on using pages that a suspend would replace. */
    cistern_status (*check_suspend)(void *provider);
    /* CISTERN_UNAVAILABLE once a device reset has taken the provider's streams, events and plain
     * allocations, and from then on. It precedes each allocation from a pool of plain allocations,
     * so it must be quick, and must not call the core but to fail. After a reset, the ops that give
     * something back succeed, events have passed, and all other ops are CISTERN_UNAVAILABLE. */
    cistern_status (*check_reset)(void *provider);

    /* Of a stack each is asked, lowest first. It is the last step of every call that creates the
     * provider or opens a pool on it, so what would outlast the process, such as a new file, waits
     * for this. A pool or a stacked provider may call alloc earlier. */
    cistern_status (*commit)(void *provider);

    /* For host memory that the system gives when it is first touched. Of a stack only the highest
     * is asked, since it alone knows what else has been done with the memory. Each may be
     * CISTERN_UNSUPPORTED, with no message. */

    /* Gives back the RAM of the system's pages that lie wholly in the range. It stays mapped. */
    cistern_status (*discard)(void *provider, void *ptr, size_t size);
    /* Zeroes the range, and leaves out of RAM what is not in it. */
    cistern_status (*zero)(void *provider, void *ptr, size_t size);
    /* As unmap and then map, but the contents go along. */
    cistern_status (*move_page)(void *provider, cistern_page page, void *from, void *to,
                                size_t size);
} cistern_provider_ops;

CISTERN_END_DECLARATIONS

#endif
