/* A Level Zero program that knows nothing of Cistern. What it prints must not depend on cistern
 * run. */
#include <dlfcn.h>
#include <level_zero/ze_ddi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <threads.h>

#define CHECK(call) check(call, #call)

enum { size = 3000000, large_size = 64 << 20, rounds = 12 };

static void check(ze_result_t result, const char *call) {
    if (result == ZE_RESULT_SUCCESS) return;
    (void)fprintf(stderr, "%s: error %#x\n", call, (unsigned)result);
    exit(1);
}

/* The simulated GPU, in the loader's place, has no tables. */
static void *table_filler(void) {
    return dlsym(dlopen("libze_loader.so.1", RTLD_LAZY), "zeGetMemProcAddrTable");
}

/* As the static loader takes them. */
static ze_mem_dditable_t functions_from_table(void) {
    union {
        ze_mem_dditable_t known;
        void *with_later_ones[64];
    } table = {{.pfnAllocDevice = zeMemAllocDevice, .pfnFree = zeMemFree}};
    ze_pfnGetMemProcAddrTable_t fill = NULL;
    void *found = table_filler();
    memcpy((void *)&fill, (void *)&found, sizeof found);
    if (fill != NULL) CHECK(fill(ZE_API_VERSION_CURRENT, &table.known));
    return table.known;
}

static ze_event_handle_t new_event(ze_event_pool_handle_t events, uint32_t index) {
    const ze_event_desc_t wanted = {
        .stype = ZE_STRUCTURE_TYPE_EVENT_DESC, .index = index, .signal = ZE_EVENT_SCOPE_FLAG_HOST};
    ze_event_handle_t event = NULL;
    CHECK(zeEventCreate(events, &wanted, &event));
    return event;
}

static const ze_host_mem_alloc_desc_t on_host = {.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};

struct Opener {
    ze_context_handle_t context;
    ze_event_handle_t gate;
};

static int allocate_and_open(void *given) {
    const struct Opener *opener = given;
    void *block = NULL;
    (void)thrd_sleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    CHECK(zeMemAllocHost(opener->context, &on_host, size, 256, &block));
    CHECK(zeEventHostSignal(opener->gate));
    CHECK(zeMemFree(opener->context, block));
    return 0;
}

static void free_beside_work(ze_context_handle_t context, ze_command_list_handle_t list,
                             ze_event_pool_handle_t events, ze_mem_dditable_t memory) {
    ze_event_handle_t gate = new_event(events, 0);
    ze_event_handle_t done = new_event(events, 1);
    unsigned char *blocks[3];
    for (size_t index = 0; index < 3; ++index) {
        CHECK(zeMemAllocHost(context, &on_host, large_size, 256, (void **)&blocks[index]));
        memset(blocks[index], (int)index, large_size);
    }
    /* A free must not wait for work that does not use its block. */
    CHECK(zeCommandListAppendBarrier(list, NULL, 1, &gate));
    CHECK(memory.pfnFree(context, blocks[0]));
    struct Opener opener = {context, gate};
    thrd_t other = 0;
    if (thrd_create(&other, allocate_and_open, &opener) != thrd_success) exit(1);
    /* Intel's driver waits for work that does, though the specification does not promise it. Other
     * threads may allocate meanwhile. */
    CHECK(zeCommandListAppendMemoryCopy(list, blocks[2], blocks[1], large_size, done, 0, NULL));
    CHECK(memory.pfnFree(context, blocks[1]));
    printf("%d\n", blocks[2][large_size - 1]);
    (void)thrd_join(other, NULL);
    CHECK(zeEventHostSynchronize(done, UINT64_MAX));
    CHECK(memory.pfnFree(context, blocks[2]));
    CHECK(zeEventDestroy(gate));
    CHECK(zeEventDestroy(done));
}

static void work(ze_driver_handle_t driver, ze_device_handle_t device, ze_mem_dditable_t memory) {
    const ze_context_desc_t context_wanted = {.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    const ze_command_queue_desc_t queue = {.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                           .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
    const ze_event_pool_desc_t events_wanted = {.stype = ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
                                                .flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
                                                .count = rounds};
    const ze_device_mem_alloc_desc_t on_device = {.stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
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
        const unsigned char value = (unsigned char)round;
        ze_event_handle_t event = new_event(events, round);
        char *block = NULL;
        void *base = NULL;
        size_t range = 0;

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
    if (table_filler() != NULL) free_beside_work(context, list, events, memory);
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
