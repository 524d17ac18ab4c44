/* A runtime's own provider on top of level_zero, as an MPI or oneCCL library would have. The
 * runtime owns the context and the functions, and registers each allocation with its network.
 *
 *     cc runtime_provider.c -lcistern -lze_loader */
#include <cistern/cistern.h>
#include <cistern/plugin/plugin.h>
#include <level_zero/ze_api.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static ze_context_handle_t context;
static ze_device_handle_t device;
static atomic_size_t registered_bytes; /* stands for the network's table */

/* The provider. Its state is its upstream, which serves all that it leaves out, except virtual
 * memory: pages would pass by the hook. */

static cistern_status create(const cistern_provider_args *args, void **provider) {
    if (args->upstream == NULL)
        return args->services->fail(CISTERN_INVALID_ARGUMENT, "network needs an upstream");
    *provider = (void *)args->upstream;
    return CISTERN_OK;
}

static void destroy(void *provider) {
    (void)provider;
}

static cistern_status describe(void *provider, cistern_provider_info *info) {
    (void)provider;
    (void)info; /* it is a copy of the upstream's */
    return CISTERN_OK;
}

static cistern_status alloc_and_register(void *provider, size_t size, void **ptr) {
    const cistern_upstream *upstream = provider;
    const cistern_status status = upstream->ops->alloc(upstream->provider, size, ptr);
    if (status != CISTERN_OK) return status;
    registered_bytes += size;
    printf("registered %zu bytes\n", size);
    return CISTERN_OK;
}

static cistern_status deregister_and_free(void *provider, void *ptr, size_t size) {
    const cistern_upstream *upstream = provider;
    registered_bytes -= size;
    const cistern_status status = upstream->ops->free(upstream->provider, ptr, size);
    if (status != CISTERN_OK) registered_bytes += size; /* an op that fails changes nothing */
    return status;
}

static const cistern_provider_ops ops = {
    .struct_size = sizeof ops,
    .create = create,
    .destroy = destroy,
    .describe = describe,
    .alloc = alloc_and_register,
    .free = deregister_and_free,
};
static const cistern_plugin plugin = {sizeof plugin, CISTERN_PLUGIN_ABI_VERSION, "network", &ops,
                                      NULL};

/* The runtime. */

static void check(cistern_status status) {
    if (status == CISTERN_OK) return;
    fprintf(stderr, "%s\n", cistern_last_error());
    exit(1);
}

static int start_on_first_gpu(void) {
    ze_driver_handle_t drivers[8];
    uint32_t driver_count = 8;
    if (zeInit(0) != ZE_RESULT_SUCCESS || zeDriverGet(&driver_count, drivers) != ZE_RESULT_SUCCESS)
        return 0;
    for (uint32_t index = 0; index < driver_count; ++index) {
        uint32_t count = 1;
        ze_device_properties_t properties = {.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES};
        const ze_context_desc_t descriptor = {.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
        if (zeDeviceGet(drivers[index], &count, &device) == ZE_RESULT_SUCCESS && count == 1 &&
            zeDeviceGetProperties(device, &properties) == ZE_RESULT_SUCCESS &&
            properties.type == ZE_DEVICE_TYPE_GPU)
            return zeContextCreate(drivers[index], &descriptor, &context) == ZE_RESULT_SUCCESS;
    }
    return 0;
}

static cistern_pool *open_pool(void) {
    /* The six that every table needs, and one for residency. Streams and copies would take more. */
    const cistern_symbol symbols[] = {
        CISTERN_SYMBOL(zeInit),
        CISTERN_SYMBOL(zeDriverGet),
        CISTERN_SYMBOL(zeDeviceGet),
        CISTERN_SYMBOL(zeDeviceGetProperties),
        CISTERN_SYMBOL(zeMemAllocDevice),
        CISTERN_SYMBOL(zeMemFree),
        CISTERN_SYMBOL(zeContextMakeMemoryResident),
    };
    const cistern_provider_setup below = {.struct_size = sizeof below,
                                          .context = context,
                                          .device = device,
                                          .symbols = symbols,
                                          .symbol_count = sizeof symbols / sizeof symbols[0]};
    cistern_provider_setup above = {.struct_size = sizeof above};
    cistern_provider *network = NULL;
    cistern_pool *pool = NULL;
    check(cistern_plugin_register(&plugin));
    check(cistern_provider_create("level_zero", &below, &above.upstream));
    check(cistern_provider_create("network", &above, &network));
    check(cistern_pool_create(network, "limit=1GiB", &pool));
    /* The pool keeps both alive. */
    cistern_provider_release(network);
    cistern_provider_release(above.upstream);
    return pool;
}

int main(void) {
    if (!start_on_first_gpu()) {
        fprintf(stderr, "Level Zero has no GPU here\n");
        return 1;
    }
    cistern_pool *pool = open_pool();

    /* A thousand messages cost one registration. */
    int on_device = 0;
    for (int message = 0; message < 1000; ++message) {
        void *buffer = NULL;
        check(cistern_alloc(pool, 1 << 20, 0, &buffer));
        ze_memory_allocation_properties_t properties = {
            .stype = ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES};
        zeMemGetAllocProperties(context, buffer, &properties, NULL);
        on_device += properties.type == ZE_MEMORY_TYPE_DEVICE;
        check(cistern_free(buffer));
    }

    check(cistern_pool_close(pool));
    printf("%d device buffers; %zu bytes still registered\n", on_device, (size_t)registered_bytes);
    return zeContextDestroy(context) == ZE_RESULT_SUCCESS ? 0 : 1;
}
