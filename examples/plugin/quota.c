/* A stacked provider, which caps what all the pools on it take from any other provider:
 *     cistern check quota,upstream=cuda:0,bytes=1GiB
 * It has no get_group, so the upstream's streams, copies and hints pass through. Its virtual memory
 * does not, for that would go round alloc and the count. */
#include <cistern/plugin/plugin.h>
#include <stdatomic.h>

struct quota {
    const cistern_services *services;
    const cistern_upstream *upstream;
    size_t quota_bytes;
    atomic_size_t used_bytes; /* the ops are called from several threads at once */
};

/* Declaring the key "upstream" makes the core create the provider that it names. */
static const cistern_option options[] = {
    {sizeof(cistern_option), "upstream", CISTERN_OPTION_TEXT, NULL, NULL},
    {sizeof(cistern_option), "bytes", CISTERN_OPTION_SIZE, NULL, "1GiB"},
};

static cistern_status create(const cistern_provider_args *args, void **provider) {
    const cistern_services *services = args->services;
    if (args->upstream == NULL || args->device >= 0) {
        return services->fail(CISTERN_INVALID_ARGUMENT,
                              "quota wraps another provider; name it and its device as in "
                              "quota,upstream=cuda:0");
    }
    struct quota *self = services->bookkeeping_alloc(sizeof *self);
    if (self == NULL) return CISTERN_OUT_OF_MEMORY;
    self->services = services;
    self->upstream = args->upstream;
    self->quota_bytes = services->option_number(args->options, "bytes");
    atomic_init(&self->used_bytes, 0);
    *provider = self;
    return CISTERN_OK;
}

/* The core releases the upstream afterwards. */
static void destroy(void *provider) {
    struct quota *self = provider;
    self->services->bookkeeping_free(self, sizeof *self);
}

/* info starts as a copy of the upstream's, so only what differs is set. */
static cistern_status describe(void *provider, cistern_provider_info *info) {
    const struct quota *self = provider;
    if (info->total_bytes == 0 || info->total_bytes > self->quota_bytes) {
        info->total_bytes = self->quota_bytes;
    }
    return CISTERN_OK;
}

static cistern_status allocate(void *provider, size_t size, void **ptr) {
    struct quota *self = provider;
    /* The bytes are claimed first, so that two threads cannot both take the last of them. */
    size_t used = atomic_load(&self->used_bytes);
    do {
        if (size > self->quota_bytes - used) {
            return self->services->fail(CISTERN_OUT_OF_MEMORY,
                                        "%zu more bytes would pass the quota of %zu", size,
                                        self->quota_bytes);
        }
    } while (!atomic_compare_exchange_weak(&self->used_bytes, &used, used + size));

    const cistern_status status = self->upstream->ops->alloc(self->upstream->provider, size, ptr);
    if (status != CISTERN_OK) atomic_fetch_sub(&self->used_bytes, size);
    return status; /* with the upstream's message */
}

static cistern_status release(void *provider, void *ptr, size_t size) {
    struct quota *self = provider;
    const cistern_status status = self->upstream->ops->free(self->upstream->provider, ptr, size);
    if (status == CISTERN_OK) atomic_fetch_sub(&self->used_bytes, size);
    return status;
}

static cistern_status available(void *provider, size_t *available_bytes) {
    struct quota *self = provider;
    *available_bytes = self->quota_bytes - atomic_load(&self->used_bytes);
    size_t below = SIZE_MAX;
    const cistern_status status = self->upstream->ops->available(self->upstream->provider, &below);
    if (status == CISTERN_OK && below < *available_bytes) *available_bytes = below;
    return status == CISTERN_UNSUPPORTED ? CISTERN_OK : status; /* the upstream may not know */
}

static const cistern_provider_ops provider_ops = {
    .struct_size = sizeof provider_ops,
    .options = options,
    .option_count = sizeof options / sizeof *options,
    .create = create,
    .destroy = destroy,
    .describe = describe,
    .alloc = allocate,
    .free = release,
    .available = available,
};

CISTERN_PLUGIN_EXPORT const cistern_plugin *cistern_plugin_quota(void) {
    static const cistern_plugin plugin = {
        .struct_size = sizeof plugin,
        .abi_version = CISTERN_PLUGIN_ABI_VERSION,
        .name = "quota",
        .provider = &provider_ops,
    };
    return &plugin;
}
