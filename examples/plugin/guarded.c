/* A provider of host memory with an inaccessible guard on both sides of each allocation, so that a
 * stray access faults at once:
 *     cistern check guarded,guard=64K,pool=direct */
#define _DEFAULT_SOURCE /* for MAP_ANONYMOUS */

#include <cistern/plugin/plugin.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

/* It never changes after create, so the ops need no lock. */
struct guarded {
    const cistern_services *services;
    size_t page_bytes;
    size_t guard_bytes;
};

static const cistern_option options[] = {
    {sizeof(cistern_option), "guard", CISTERN_OPTION_SIZE, NULL, "4K"},
};

static cistern_status create(const cistern_provider_args *args, void **provider) {
    const cistern_services *services = args->services;
    /* The core has checked the keys. What else a caller may pass is the provider's to refuse. */
    if (args->device >= 0 || args->upstream != NULL) {
        return services->fail(CISTERN_INVALID_ARGUMENT, "guarded takes no device and no upstream");
    }
    const uint64_t guard_bytes = services->option_number(args->options, "guard");
    if (guard_bytes > UINT64_C(1) << 30) {
        return services->fail(CISTERN_INVALID_ARGUMENT, "a guard may be 1 GiB at most");
    }

    struct guarded *self = services->bookkeeping_alloc(sizeof *self);
    if (self == NULL) return CISTERN_OUT_OF_MEMORY; /* the message is set already */
    self->services = services;
    self->page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    self->guard_bytes = (guard_bytes + self->page_bytes - 1) / self->page_bytes * self->page_bytes;
    *provider = self;
    return CISTERN_OK;
}

static void destroy(void *provider) {
    struct guarded *self = provider;
    self->services->bookkeeping_free(self, sizeof *self);
}

static cistern_status describe(void *provider, cistern_provider_info *info) {
    const struct guarded *self = provider;
    size_t available_bytes = 0;
    self->services->host_capacity(&info->total_bytes, &available_bytes);
    info->kind = CISTERN_MEMORY_HOST;
    info->device_name = "host, with guards";
    info->alignment_bytes = self->page_bytes;
    info->granularity_bytes = self->page_bytes;
    return CISTERN_OK;
}

/* A pool makes room and tries again only after CISTERN_OUT_OF_MEMORY, so the status matters. */
static cistern_status report(const struct guarded *self, int error, const char *call, size_t size) {
    return self->services->fail(error == ENOMEM ? CISTERN_OUT_OF_MEMORY : CISTERN_DRIVER_ERROR,
                                "%s of %zu bytes failed with errno %d", call, size, error);
}

static cistern_status allocate(void *provider, size_t size, void **ptr) {
    const struct guarded *self = provider;
    if (size > SIZE_MAX - 2 * self->guard_bytes) return report(self, ENOMEM, "mmap", size);
    const size_t whole = size + 2 * self->guard_bytes;
    char *start = mmap(NULL, whole, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return report(self, errno, "mmap", whole);
    if (mprotect(start + self->guard_bytes, size, PROT_READ | PROT_WRITE) != 0) {
        /* An op that fails changes nothing. */
        const int error = errno;
        munmap(start, whole);
        return report(self, error, "mprotect", size);
    }
    *ptr = start + self->guard_bytes;
    return CISTERN_OK;
}

static cistern_status release(void *provider, void *ptr, size_t size) {
    const struct guarded *self = provider;
    if (munmap((char *)ptr - self->guard_bytes, size + 2 * self->guard_bytes) != 0) {
        return report(self, errno, "munmap", size);
    }
    return CISTERN_OK;
}

static cistern_status available(void *provider, size_t *available_bytes) {
    const struct guarded *self = provider;
    size_t total_bytes = 0;
    self->services->host_capacity(&total_bytes, available_bytes);
    return CISTERN_OK;
}

/* Named fields leave the optional ops NULL, those of later releases too. */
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

CISTERN_PLUGIN_EXPORT const cistern_plugin *cistern_plugin_guarded(void) {
    static const cistern_plugin plugin = {
        .struct_size = sizeof plugin,
        .abi_version = CISTERN_PLUGIN_ABI_VERSION,
        .name = "guarded",
        .provider = &provider_ops,
    };
    return &plugin;
}
