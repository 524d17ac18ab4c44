/* A Level Zero program that knows nothing of Cistern. What it prints must not depend on cistern
 * run. */
#include <dlfcn.h>
#include <level_zero/ze_ddi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(call) check(call, #call)

enum { size = 3000000, rounds = 12 };

static void check(ze_result_t result, const char *call) {
    if (result == ZE_RESULT_SUCCESS) return;
    (void)fprintf(stderr, "%s: error %#x\n", call, (unsigned)result);
    exit(1);
}

/* As the static loader takes them. The simulated GPU, in the loader's place, has no tables. */
static ze_mem_dditable_t functions_from_table(void) {
    union {
        ze_mem_dditable_t known;
        void *with_later_ones[64];
    } table = {{.pfnAllocDevice = zeMemAllocDevice, .pfnFree = zeMemFree}};
    ze_pfnGetMemProcAddrTable_t fill = NULL;
    void *found = dlsym(dlopen("libze_loader.so.1", RTLD_LAZY), "zeGetMemProcAddrTable");
    memcpy((void *)&fill, (void *)&found, sizeof found);
    if (fill != NULL) CHECK(fill(ZE_API_VERSION_CURRENT, &table.known));
    return table.known;
}

static void work(ze_driver_handle_t driver, ze_device_handle_t device, ze_mem_dditable_t memory) {
    const ze_context_desc_t context_wanted = {.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    const ze_command_queue_desc_t queue = {.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                           .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
    const ze_event_pool_desc_t events_wanted = {.stype = ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
                                                .flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
                                                .count = rounds};
    const ze_device_mem_alloc_desc_t on_device = {.stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    const ze_host_mem_alloc_desc_t on_host = {.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    const ze_memory_free_ext_desc_t blocking = {
        .stype = ZE_STRUCTURE_TYPE_MEMORY_FREE_EXT_DESC,
        .freePolicy = ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_BLOCKING_FREE};
    ze_context_handle_t context = NULL;
    ze_command_list_handle_t list = NULL;
    ze_event_pool_handle_t events = NULL;
    unsigned char *host = NULL;
    CHECK(zeContextCreate(driver, &context_wanted, &context));
    CHECK(zeCommandListCreateImmediate(context, device, &queue, &list));
    CHECK(zeEventPoolCreate(context, &events_wanted, 1, &device, &events));
    CHECK(zeMemAllocHost(context, &on_host, size, 256, (void **)&host));
    for (uint32_t round = 0; round < rounds; ++round) {
        const ze_event_desc_t event_wanted = {.stype = ZE_STRUCTURE_TYPE_EVENT_DESC,
                                              .index = round,
                                              .signal = ZE_EVENT_SCOPE_FLAG_HOST};
        const unsigned char value = (unsigned char)round;
        ze_event_handle_t event = NULL;
        char *block = NULL;
        void *base = NULL;
        size_t range = 0;
        CHECK(zeEventCreate(events, &event_wanted, &event));
        CHECK(memory.pfnAllocDevice(context, &on_device, size, 256, device, (void **)&block));
        CHECK(zeMemGetAddressRange(context, block + 1000, &base, &range));
        CHECK(zeCommandListAppendMemoryFill(list, block, &value, 1, size, NULL, 0, NULL));
        CHECK(zeCommandListAppendBarrier(list, NULL, 0, NULL));
        CHECK(zeCommandListAppendMemoryCopy(list, host, block, size, NULL, 0, NULL));
        CHECK(zeCommandListAppendBarrier(list, event, 0, NULL));
        /* Every fourth free is of a block with work pending. */
        if (round % 4 == 3) CHECK(zeMemFreeExt(context, &blocking, block));
        CHECK(zeEventHostSynchronize(event, UINT64_MAX));
        if (round % 4 != 3) CHECK(memory.pfnFree(context, block));
        printf("%d %d %d\n", host[0], host[size - 1], base == block && range >= size);
        CHECK(zeEventDestroy(event));
    }
    CHECK(zeMemFree(context, host));
    CHECK(zeEventPoolDestroy(events));
    CHECK(zeCommandListDestroy(list));
    CHECK(zeContextDestroy(context));
}

int main(void) {
    uint32_t count = 2;
    ze_driver_handle_t drivers[2];
    ze_device_handle_t device = NULL;
    CHECK(zeInit(0));
    CHECK(zeDriverGet(&count, drivers));
    ze_driver_handle_t driver = drivers[count - 1];
    count = 1;
    CHECK(zeDeviceGet(driver, &count, &device));
    work(driver, device,
         (ze_mem_dditable_t){.pfnAllocDevice = zeMemAllocDevice, .pfnFree = zeMemFree});
    work(driver, device, functions_from_table());
    return 0;
}
