/* Uses a host pool, then reaches the plugins, which are either linked in or loaded. */
#include <cistern/cistern.h>
#include <stdio.h>
#include <string.h>

#if __has_include("vendors.h") /* the test writes it */
#include "vendors.h"
#else
#define EACH_VENDOR(X) X(cuda)
#endif

#ifdef LINKED_PLUGIN
#define PLUGIN(vendor) cistern_plugin_##vendor()
#else
#define PLUGIN(vendor) NULL
#endif

static int fail(const char *step) {
    fprintf(stderr, "%s: %s\n", step, cistern_last_error());
    return 1;
}

static int reach(const char *name, const cistern_plugin *linked) {
    if (linked != NULL && cistern_plugin_register(linked) != CISTERN_OK) return fail("register");
    /* Only the plugin knows its keys, so this answer needs it, but no GPU. */
    char spec[64];
    const char *before = strcmp(name, "jemalloc") == 0 ? "os,pool=" : "";
    (void)snprintf(spec, sizeof spec, "%s%s,paper=1", before, name);
    cistern_pool *pool = NULL;
    if (cistern_pool_open(spec, &pool) != CISTERN_INVALID_ARGUMENT ||
        strstr(cistern_last_error(), "key") == NULL) {
        return fail("the plugin did not answer");
    }
    return 0;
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

#define REACH(vendor) || reach(#vendor, PLUGIN(vendor))
    return 0 EACH_VENDOR(REACH);
}
