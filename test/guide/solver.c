/* The guide's unchanged program. It knows only CUDA's driver. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxPushCurrent_v2(void *context);
int cuMemAlloc_v2(unsigned long long *address, size_t size);
int cuMemFree_v2(unsigned long long address);

int main(int count, char **words) {
    void *context = NULL;
    unsigned long long block = 0;
    if (count < 2 || cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) ||
        cuCtxPushCurrent_v2(context))
        return 2;
    if (cuMemAlloc_v2(&block, strtoull(words[1], NULL, 10) << 20)) {
        puts("solver: out of memory");
        return 1;
    }
    if (count > 2) pause();
    printf("solved with %s MiB\n", words[1]);
    return cuMemFree_v2(block);
}
