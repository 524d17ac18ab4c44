/* Uses a host pool, then reaches the CUDA plugin, which is either linked in or loaded. */
#include <cistern/cistern.h>
#include <cistern/cuda.h>
#include <stdio.h>
#include <string.h>

static int fail(const char *step) {
    fprintf(stderr, "%s: %s\n", step, cistern_last_error());
    return 1;
}

int main(void) {
    cistern_pool *pool = NULL;
    void *block = NULL;
    if (cistern_pool_open("os", &pool) != CISTERN_OK) return fail("open");
    if (cistern_alloc(pool, 1000, 0, &block) != CISTERN_OK) return fail("alloc");
    if (cistern_fill(block, "ab", 2, 1000) != CISTERN_OK) return fail("fill");
    if (((const char *)block)[999] != 'b') return fail("read");
    if (cistern_free(block) != CISTERN_OK) return fail("free");
    if (cistern_pool_close(pool) != CISTERN_OK) return fail("close");

#ifdef LINKED_PLUGIN
    if (cistern_plugin_register(cistern_plugin_cuda()) != CISTERN_OK) return fail("register");
#endif
    /* Only the plugin knows its kinds of memory, so this answer needs it, but no GPU. */
    if (cistern_pool_open("cuda,memory=paper", &pool) != CISTERN_INVALID_ARGUMENT ||
        strstr(cistern_last_error(), "managed") == NULL) {
        return fail("the CUDA plugin did not answer");
    }
    return 0;
}
