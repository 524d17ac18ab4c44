#include "test/system/guest/client.hpp"

#include <unistd.h>

namespace {

void *block_to_free = nullptr;

[[gnu::destructor(101)]] void unload() {
    if (cistern_free(block_to_free) != CISTERN_OK) _exit(1);
}

}  // namespace

const cistern::test::Client *cistern_test_client() {
    static constexpr cistern::test::Client client{
        cistern_pool_open, cistern_pool_close, cistern_alloc,
        cistern_free,      cistern_query,      [](void *ptr) { block_to_free = ptr; }};
    return &client;
}
