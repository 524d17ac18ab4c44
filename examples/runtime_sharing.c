/* An embedder shaped like oneCCL. It opens the Level Zero loader itself, owns its context, stacks a
 * provider of its own on Cistern's, and shares a block with a second process.
 *
 *     cc runtime_sharing.c -lcistern -ldl */
#define _POSIX_C_SOURCE 200809L /* NOLINT */
#include <cistern/cistern.h>
#include <cistern/plugin/plugin.h>
#include <dlfcn.h>
#include <level_zero/ze_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { block_bytes = 1 << 20, message_offset = 4096, message_bytes = 32 };

static void require(int holds, const char *otherwise) {
    if (holds) return;
    fprintf(stderr, "%s\n", otherwise);
    exit(1);
}

static void check(cistern_status status) {
    require(status == CISTERN_OK, status == CISTERN_OK ? "" : cistern_last_error());
}

/* The runtime's provider keeps a header of its own in front of each allocation. Its upstream
 * serves all the rest, sharing included. */

enum { header_bytes = 256 };

static cistern_status create(const cistern_provider_args *args, void **provider) {
    if (args->upstream == NULL)
        return args->services->fail(CISTERN_INVALID_ARGUMENT, "ccl needs an upstream");
    *provider = (void *)args->upstream;
    return CISTERN_OK;
}

static void destroy(void *provider) {
    (void)provider;
}

static cistern_status describe(void *provider, cistern_provider_info *info) {
    (void)provider;
    info->alignment_bytes = header_bytes;
    return CISTERN_OK;
}

static cistern_status alloc_behind_header(void *provider, size_t size, void **ptr) {
    const cistern_upstream *upstream = provider;
    const cistern_status status =
        upstream->ops->alloc(upstream->provider, header_bytes + size, ptr);
    if (status == CISTERN_OK) *ptr = (char *)*ptr + header_bytes;
    return status;
}

static cistern_status free_with_header(void *provider, void *ptr, size_t size) {
    const cistern_upstream *upstream = provider;
    return upstream->ops->free(upstream->provider, (char *)ptr - header_bytes, header_bytes + size);
}

static const cistern_provider_ops ops = {
    .struct_size = sizeof ops,
    .create = create,
    .destroy = destroy,
    .describe = describe,
    .alloc = alloc_behind_header,
    .free = free_with_header,
};
static const cistern_plugin plugin = {sizeof plugin, CISTERN_PLUGIN_ABI_VERSION, "ccl", &ops, NULL};

/* The runtime's own hold on Level Zero. */

static struct {
    __typeof__(zeInit) *zeInit;
    __typeof__(zeDriverGet) *zeDriverGet;
    __typeof__(zeDeviceGet) *zeDeviceGet;
    __typeof__(zeDeviceGetProperties) *zeDeviceGetProperties;
    __typeof__(zeContextCreate) *zeContextCreate;
    __typeof__(zeContextDestroy) *zeContextDestroy;
    ze_context_handle_t context;
    ze_device_handle_t device;
} ze;

static void bind_function(void *loader, const char *name, void *function) {
    void *address = dlsym(loader, name);
    require(address != NULL, name);
    memcpy(function, &address, sizeof address);
}

static void start_on_first_gpu(void) {
    void *loader = dlopen("libze_loader.so.1", RTLD_NOW | RTLD_LOCAL);
    require(loader != NULL, "there is no Level Zero loader here");
#define BIND(name) bind_function(loader, #name, &ze.name)
    BIND(zeInit);
    BIND(zeDriverGet);
    BIND(zeDeviceGet);
    BIND(zeDeviceGetProperties);
    BIND(zeContextCreate);
    BIND(zeContextDestroy);

    ze_driver_handle_t drivers[8];
    uint32_t driver_count = 8;
    if (ze.zeInit(0) != ZE_RESULT_SUCCESS ||
        ze.zeDriverGet(&driver_count, drivers) != ZE_RESULT_SUCCESS)
        driver_count = 0;
    for (uint32_t index = 0; index < driver_count && ze.context == NULL; ++index) {
        uint32_t count = 1;
        ze_device_properties_t properties = {.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES};
        const ze_context_desc_t descriptor = {.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
        if (ze.zeDeviceGet(drivers[index], &count, &ze.device) == ZE_RESULT_SUCCESS && count == 1 &&
            ze.zeDeviceGetProperties(ze.device, &properties) == ZE_RESULT_SUCCESS &&
            properties.type == ZE_DEVICE_TYPE_GPU)
            ze.zeContextCreate(drivers[index], &descriptor, &ze.context);
    }
    require(ze.context != NULL, "Level Zero has no GPU here");
}

/* With load_driver=off, Cistern uses the loader that the runtime has opened, or fails. */
static cistern_pool *open_pool(void) {
    const cistern_provider_setup below = {
        .struct_size = sizeof below, .context = ze.context, .device = ze.device};
    cistern_provider_setup above = {.struct_size = sizeof above};
    cistern_provider *own = NULL;
    cistern_pool *pool = NULL;
    check(cistern_plugin_register(&plugin));
    check(cistern_provider_create("level_zero,load_driver=off,shareable", &below, &above.upstream));
    check(cistern_provider_create("ccl", &above, &own));
    check(cistern_pool_create(own, NULL, &pool));
    cistern_provider_release(own);
    cistern_provider_release(above.upstream);
    return pool;
}

/* The two ranks. The socket stands for the runtime's key-value store, and carries only bytes. */

static void put(int store, const void *bytes, size_t size) {
    require(send(store, bytes, size, MSG_NOSIGNAL) == (ssize_t)size, "the other rank has failed");
}

static void get(int store, void *bytes, size_t size) {
    require(recv(store, bytes, size, 0) == (ssize_t)size, "the other rank has failed");
}

static void export_a_block(cistern_pool *pool, int store) {
    char message[message_bytes] = "a question";
    void *block = NULL;
    cistern_ipc_handle handle;
    char turn = 0;
    check(cistern_alloc(pool, block_bytes, 0, &block));
    char *place = (char *)block + message_offset;
    check(cistern_copy(place, message, sizeof message));
    check(cistern_ipc_export(place, &handle));
    put(store, &handle, sizeof handle);

    get(store, &turn, 1);
    check(cistern_copy(message, place, sizeof message));
    printf("the exporter reads %s\n", message);
    fflush(stdout);
    check(cistern_free(block));
    put(store, &turn, 1);
    get(store, &turn, 1);
}

static void import_it(cistern_pool *pool, int store) {
    const char answer[message_bytes] = "an answer";
    char message[message_bytes];
    void *place = NULL;
    cistern_ipc_handle handle;
    char turn = 0;
    get(store, &handle, sizeof handle);
    check(cistern_ipc_open(pool, &handle, &place));
    check(cistern_copy(message, place, sizeof message));
    printf("the importer reads %s\n", message);
    fflush(stdout);
    check(cistern_copy(place, answer, sizeof answer));
    check(cistern_ipc_close(place));
    put(store, &turn, 1);

    get(store, &turn, 1);
    printf("after the free: %s\n", cistern_status_name(cistern_ipc_open(pool, &handle, &place)));
    put(store, &turn, 1);
}

int main(void) {
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0, "no sockets");
    const pid_t child = fork();
    require(child >= 0, "no second process");
    close(ends[child == 0 ? 0 : 1]);

    start_on_first_gpu();
    cistern_pool *pool = open_pool();
    if (child == 0) {
        import_it(pool, ends[1]);
    } else {
        export_a_block(pool, ends[0]);
    }
    check(cistern_pool_close(pool));
    require(ze.zeContextDestroy(ze.context) == ZE_RESULT_SUCCESS, "the context is still in use");

    int status = 0;
    require(child == 0 || (waitpid(child, &status, 0) == child && status == 0),
            "the importer has failed");
    return 0;
}
