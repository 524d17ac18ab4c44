/* A pool that places blocks one after another in a chunk, and starts the chunk again once they have
 * all been freed. It suits blocks that die together:
 *     cistern check os,pool=bump,chunk=4M
 * It never touches the memory, so it works on a GPU too. It has no stream group, so the core waits
 * for a stream before it passes a free on. */
#include <cistern/plugin/plugin.h>
#include <pthread.h>

enum { blocks_per_chunk = 256 };

/* The address map does the look-ups. Each block is a range whose cookie is its chunk. They lie
 * inside the chunk's own range, which has no cookie, and so marks idle memory as this pool's. */
struct chunk {
    struct chunk *next;
    const cistern_range *range;
    size_t used_bytes;
    size_t live_count;
    const cistern_range *live[blocks_per_chunk];
};

struct bump {
    const cistern_services *services;
    cistern_pool *owner;
    const cistern_provider_info *info;
    size_t chunk_bytes;
    pthread_mutex_t mutex; /* guards the chunks */
    struct chunk *chunks;
};

/* unit is a power of two. The core passes nothing above SIZE_MAX / 4, so sums do not wrap. */
static size_t round_up(size_t value, size_t unit) {
    return (value + unit - 1) & ~(unit - 1);
}

static void lock(void *pool) {
    pthread_mutex_lock(&((struct bump *)pool)->mutex);
}

static void unlock(void *pool) {
    pthread_mutex_unlock(&((struct bump *)pool)->mutex);
}

/* Memory comes through the services, which count it and enforce the limit. */
static cistern_status add_chunk(struct bump *self, size_t size) {
    const cistern_services *services = self->services;
    struct chunk *chunk = services->bookkeeping_alloc(sizeof *chunk);
    if (chunk == NULL) return CISTERN_OUT_OF_MEMORY;
    size = round_up(round_up(size, self->info->alignment_bytes), self->info->granularity_bytes);
    void *base = NULL;
    cistern_status status = services->segment_alloc(self->owner, size, CISTERN_SOURCE_ANY, &base);
    if (status == CISTERN_OK) {
        status = services->range_insert(self->owner, base, size, NULL, &chunk->range);
        if (status != CISTERN_OK) services->segment_free(self->owner, base, size);
    }
    if (status != CISTERN_OK) {
        services->bookkeeping_free(chunk, sizeof *chunk);
        return status;
    }
    chunk->next = self->chunks;
    self->chunks = chunk;
    return CISTERN_OK;
}

/* Gives back empty chunks. One that the provider refuses to take stays in the pool. */
static cistern_status shrink(struct bump *self, size_t keep_bytes) {
    const cistern_services *services = self->services;
    cistern_status result = CISTERN_OK;
    struct chunk **link = &self->chunks;
    while (*link != NULL && services->held_bytes(self->owner) > keep_bytes) {
        struct chunk *chunk = *link;
        if (chunk->live_count != 0) {
            link = &chunk->next;
            continue;
        }
        /* The range goes first: the provider may hand the addresses to another pool at once. */
        const cistern_range range = *chunk->range;
        services->range_remove(chunk->range);
        const cistern_status status = services->segment_free(self->owner, range.base, range.size);
        if (status != CISTERN_OK) {
            result = status;
            if (services->range_insert(self->owner, range.base, range.size, NULL, &chunk->range) ==
                CISTERN_OK) {
                link = &chunk->next;
                continue;
            }
        }
        *link = chunk->next;
        services->bookkeeping_free(chunk, sizeof *chunk);
    }
    return result;
}

/* Where the block would start in the chunk; NULL if it does not fit. */
static char *find_place(const struct chunk *chunk, size_t size, size_t alignment) {
    const uintptr_t base = (uintptr_t)chunk->range->base;
    const size_t offset = round_up(base + chunk->used_bytes, alignment) - base;
    if (chunk->live_count == blocks_per_chunk || offset + size > chunk->range->size) return NULL;
    return (char *)chunk->range->base + offset;
}

static cistern_status place(struct bump *self, size_t size, size_t alignment, void **ptr) {
    struct chunk *chunk = self->chunks;
    while (chunk != NULL && find_place(chunk, size, alignment) == NULL) chunk = chunk->next;
    if (chunk == NULL) {
        const size_t given = self->info->alignment_bytes;
        const size_t needed = size + (alignment > given ? alignment - given : 0);
        const size_t usual = needed > self->chunk_bytes ? needed : self->chunk_bytes;
        cistern_status status = add_chunk(self, usual);
        if (status == CISTERN_OUT_OF_MEMORY) {
            /* Idle memory must never be the reason for a refusal. */
            status = shrink(self, 0);
            if (status == CISTERN_OK) status = add_chunk(self, needed);
        }
        if (status != CISTERN_OK) return status;
        chunk = self->chunks;
    }
    char *block = find_place(chunk, size, alignment);
    const cistern_status status = self->services->range_insert(self->owner, block, size, chunk,
                                                               &chunk->live[chunk->live_count]);
    if (status != CISTERN_OK) return status;
    ++chunk->live_count;
    chunk->used_bytes = (size_t)(block - (char *)chunk->range->base) + size;
    *ptr = block;
    return CISTERN_OK;
}

static void remove_block(const struct bump *self, struct chunk *chunk, size_t index) {
    self->services->range_remove(chunk->live[index]);
    chunk->live[index] = chunk->live[--chunk->live_count];
    if (chunk->live_count == 0) chunk->used_bytes = 0;
}

static cistern_status allocate(void *pool, void *thread, size_t size, size_t alignment,
                               void **ptr) {
    (void)thread;
    struct bump *self = pool;
    lock(self);
    const cistern_status status = place(self, size, alignment, ptr);
    unlock(self);
    if (status == CISTERN_OK) return CISTERN_OK;
    return self->services->fail(status, "%s: cannot allocate %zu bytes: %s", self->info->name, size,
                                self->services->last_error());
}

/* The core passes on any address in a range, so the pool must tell a block's start from others. */
static cistern_status release(void *pool, void *thread, const cistern_range *range, void *ptr) {
    (void)thread;
    struct chunk *chunk = range->cookie;
    if (chunk == NULL || ptr != range->base) return CISTERN_UNKNOWN_POINTER;
    lock(pool);
    size_t index = 0;
    while (index < chunk->live_count && chunk->live[index] != range) ++index;
    const int is_live = index < chunk->live_count;
    if (is_live) remove_block(pool, chunk, index);
    unlock(pool);
    return is_live ? CISTERN_OK : CISTERN_UNKNOWN_POINTER;
}

/* It may take no lock. The range is all that it reads, and the core keeps that alive. */
static cistern_status query(void *pool, const cistern_range *range, const void *ptr, void **base,
                            size_t *size) {
    (void)pool;
    (void)ptr;
    if (range->cookie == NULL) return CISTERN_UNKNOWN_POINTER;
    *base = range->base;
    *size = range->size;
    return CISTERN_OK;
}

static void count(void *pool, size_t *live_blocks, size_t *live_bytes) {
    struct bump *self = pool;
    *live_blocks = *live_bytes = 0;
    lock(self);
    for (const struct chunk *chunk = self->chunks; chunk != NULL; chunk = chunk->next) {
        *live_blocks += chunk->live_count;
        for (size_t index = 0; index < chunk->live_count; ++index) {
            *live_bytes += chunk->live[index]->size;
        }
    }
    unlock(self);
}

static cistern_status reset(void *pool) {
    struct bump *self = pool;
    lock(self);
    for (struct chunk *chunk = self->chunks; chunk != NULL; chunk = chunk->next) {
        while (chunk->live_count != 0) remove_block(self, chunk, 0);
    }
    unlock(self);
    return CISTERN_OK;
}

static cistern_status trim(void *pool, size_t keep_bytes) {
    lock(pool);
    const cistern_status status = shrink(pool, keep_bytes);
    unlock(pool);
    return status;
}

/* Without this group, a fork could leave the child with a mutex that no thread will unlock. */
static const void *get_group(void *pool, cistern_pool_group group) {
    (void)pool;
    static const cistern_pool_quiesce_ops quiesce_ops = {sizeof quiesce_ops, lock, unlock};
    return group == CISTERN_POOL_GROUP_QUIESCE ? &quiesce_ops : NULL;
}

static const cistern_option options[] = {
    {sizeof(cistern_option), "chunk", CISTERN_OPTION_SIZE, NULL, "1MiB"},
};

static cistern_status create(const cistern_pool_args *args, void **pool) {
    const cistern_services *services = args->services;
    const uint64_t chunk_bytes = services->option_number(args->options, "chunk");
    if (chunk_bytes > SIZE_MAX / 4) {
        return services->fail(CISTERN_INVALID_ARGUMENT, "no address space holds such a chunk");
    }
    struct bump *self = services->bookkeeping_alloc(sizeof *self);
    if (self == NULL) return CISTERN_OUT_OF_MEMORY;
    *self = (struct bump){
        services, args->owner, args->provider_info, chunk_bytes, PTHREAD_MUTEX_INITIALIZER, NULL};
    *pool = self;
    return CISTERN_OK;
}

static void destroy(void *pool) {
    struct bump *self = pool;
    const cistern_services *services = self->services;
    shrink(self, 0);
    /* No range may outlast the pool, even where the provider refused the memory. */
    while (self->chunks != NULL) {
        struct chunk *chunk = self->chunks;
        self->chunks = chunk->next;
        services->range_remove(chunk->range);
        services->bookkeeping_free(chunk, sizeof *chunk);
    }
    pthread_mutex_destroy(&self->mutex);
    services->bookkeeping_free(self, sizeof *self);
}

static const cistern_pool_ops pool_ops = {
    .struct_size = sizeof pool_ops,
    .options = options,
    .option_count = sizeof options / sizeof *options,
    .create = create,
    .destroy = destroy,
    .alloc = allocate,
    .free = release,
    .query = query,
    .count = count,
    .reset = reset,
    .trim = trim,
    .get_group = get_group,
};

CISTERN_PLUGIN_EXPORT const cistern_plugin *cistern_plugin_bump(void) {
    static const cistern_plugin plugin = {
        .struct_size = sizeof plugin,
        .abi_version = CISTERN_PLUGIN_ABI_VERSION,
        .name = "bump",
        .pool = &pool_ops,
    };
    return &plugin;
}
