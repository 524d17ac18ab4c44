/* Adds the driver's own pool to the simulated GPU, for the benchmark. It pools nothing, so what it
 * holds is what was asked for. */
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#include "test/benchmark/cupti.h"

#pragma GCC visibility push(default)

int cuMemAlloc_v2(void **block, size_t size);
int cuMemFree_v2(void *block);

static int keeps_memory;

int cuDriverGetVersion(int *version) {
    *version = 13000;
    return 0;
}

int cuDeviceGetDefaultMemPool(void **pool, int device) {
    *pool = &keeps_memory;
    return device != 0;
}

int cuMemPoolSetAttribute(void *pool, int attribute, void *value) {
    const int release_threshold = 4;
    *(int *)pool = attribute == release_threshold && *(uint64_t *)value == UINT64_MAX;
    return 0;
}

int cuMemPoolTrimTo(void *pool, size_t keep_bytes) {
    return pool != &keeps_memory || keep_bytes != 0;
}

/* It refuses to be measured with the threshold left low, and is as slow as a real driver. */
int cuMemAllocAsync(void **block, size_t size, void *stream) {
    (void)stream;
    nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    announce(id_alloc_async);
    announce(id_alloc);
    return keeps_memory ? cuMemAlloc_v2(block, size) : 1;
}

int cuMemFreeAsync(void *block, void *stream) {
    (void)stream;
    announce(id_free_async);
    announce(id_free);
    return cuMemFree_v2(block);
}
