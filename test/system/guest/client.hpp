// A library that uses Cistern privately, as a program's plugin or a Python extension would.
#pragma once

#include <cistern/cistern.h>

namespace cistern::test {

// The functions as the client library sees them.
struct Client {
    decltype(cistern_pool_open) *open;
    decltype(cistern_pool_close) *close;
    decltype(cistern_alloc) *alloc;
    decltype(cistern_free) *free;
    decltype(cistern_query) *query;
    // From the library's last destructor, which ends the process with code 1 if the free fails.
    void (*free_at_unload)(void *ptr);
};

}  // namespace cistern::test

extern "C" [[gnu::visibility("default")]] const cistern::test::Client *cistern_test_client();
