/* CUPTI's callbacks, for the calls of driver_with_pool.c. Their one library stands for both the
 * driver and CUPTI. */
#include "test/benchmark/cupti.h"

#include <stddef.h>
#include <stdint.h>

typedef void (*Callback)(void *user_data, int domain, uint32_t id, const void *record);

enum { driver_api = 1 };

static const char *const names[id_count] = {NULL, "cuMemAlloc_v2", "cuMemFree_v2",
                                            "cuMemAllocAsync", "cuMemFreeAsync"};
static int enabled[id_count];
static Callback subscribed;

void announce(enum DriverFunction function) {
    /* Once as the call enters, and once as it leaves. */
    for (int site = 0; site < 2 && enabled[function]; ++site) {
        subscribed(NULL, driver_api, function, &site);
    }
}

#pragma GCC visibility push(default)

int cuptiSubscribe(void **subscriber, Callback callback, void *user_data) {
    (void)user_data;
    subscribed = callback;
    *subscriber = enabled;
    return 0;
}

int cuptiGetCallbackName(int domain, uint32_t id, const char **name) {
    if (domain != driver_api || id == 0 || id >= id_count) return 1;
    *name = names[id];
    return 0;
}

int cuptiEnableCallback(uint32_t enable, void *subscriber, int domain, uint32_t id) {
    if (subscriber != enabled || domain != driver_api || id >= id_count) return 1;
    enabled[id] = enable != 0;
    return 0;
}
