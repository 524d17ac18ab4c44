/* A HIP program that knows nothing of Cistern. What it prints must not depend on cistern run. */
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(call) check(call, #call)

enum { size = 3000000, rounds = 24 };

static void check(hipError_t error, const char *call) {
    if (error == hipSuccess) return;
    (void)fprintf(stderr, "%s: error %d\n", call, (int)error);
    exit(1);
}

/* Only the free waits for the copy. */
static void work(hipStream_t stream, unsigned char *host, int round) {
    char *device = NULL;
    void *base = NULL;
    size_t range = 0;
    CHECK(hipMalloc((void **)&device, size));
    CHECK(hipMemGetAddressRange(&base, &range, device + 1000));
    CHECK(hipMemsetD8Async(device, (unsigned char)round, size, stream));
    CHECK(hipMemcpyAsync(host, device, size, hipMemcpyDefault, stream));
    CHECK(hipFree(device));
    printf("%d %d %d\n", host[0], host[size - 1], base == device && range >= size);
}

static void free_in_a_capture(hipStream_t stream) {
    void *old = NULL;
    hipGraph_t graph = NULL;
    CHECK(hipMalloc(&old, size));
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
    CHECK(hipFree(old));
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphDestroy(graph));
}

static void fail(void) {
    void *block = NULL;
    printf("too large: %d", (int)hipMalloc(&block, (size_t)1 << 50));
    printf(", and then %d\n", (int)hipGetLastError());
    CHECK(hipMalloc(&block, size));
    CHECK(hipFree(block));
    printf("second free: %d", hipFree(block) != hipSuccess);
    printf(", and then %d\n", hipGetLastError() != hipSuccess);
}

static void use_a_look_up(void) {
    hipError_t (*allocate)(void **, size_t) = NULL;
    Dl_info library;
    void *block = NULL;
    void *found = dlsym(RTLD_DEFAULT, "hipMalloc");
    if (dladdr(found, &library) == 0 || strstr(library.dli_fname, "libamdhip64") == NULL) exit(1);
    found = dlsym(dlopen(library.dli_fname, RTLD_LAZY), "hipMalloc");
    memcpy((void *)&allocate, (void *)&found, sizeof found);
    CHECK(allocate(&block, size));
    CHECK(hipFree(block));
}

int main(void) {
    for (int device = 0; device < 3; ++device) {
        hipStream_t stream = NULL;
        unsigned char *host = NULL;
        void *forgotten = NULL;
        CHECK(hipSetDevice(device % 2));
        CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
        CHECK(hipHostMalloc((void **)&host, size, hipHostMallocDefault));
        for (int round = 0; round < rounds / 3; ++round) work(stream, host, device * 10 + round);
        free_in_a_capture(stream);
        fail();
        use_a_look_up();
        CHECK(hipHostFree(host));
        CHECK(hipStreamDestroy(stream));
        CHECK(hipMalloc(&forgotten, size));
        CHECK(hipDeviceReset());
    }
    return 0;
}
