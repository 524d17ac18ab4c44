#include <cistern/cistern.h>
#include <stdio.h>

int main(void) {
    const char greeting[] = "hello from the pool";
    char reply[sizeof greeting];
    cistern_pool *pool = NULL;
    void *block = NULL;

    /* "auto" is a GPU if there is one, else the host. Or name it: "cuda:0,limit=8GiB". */
    if (cistern_pool_open("auto", &pool) != CISTERN_OK ||
        cistern_alloc(pool, 1 << 20, 0, &block) != CISTERN_OK ||
        cistern_copy(block, greeting, sizeof greeting) != CISTERN_OK ||
        cistern_copy(reply, block, sizeof reply) != CISTERN_OK) {
        fprintf(stderr, "%s\n", cistern_last_error());
        return 1;
    }
    puts(reply);

    cistern_free(block);
    cistern_pool_close(pool);
    return 0;
}
