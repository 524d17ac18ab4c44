// What tells the programs of route_test.cpp apart: each is linked with one of the other files here.
#pragma once

#include <cistern/cistern.h>

#include <string>
#include <vector>

#include "test/support/gpu.hpp"

namespace cistern::test {

struct Vendor {
    std::string provider;
    // Its simulated driver in lib/simulated/: under a name that no search knows, and under the
    // soname that is searched for first.
    std::string own_name;
    std::string installed;
    std::string allocating_call;
    std::vector<const char *> functions;  // for a table

    [[nodiscard]] std::string own_path() const { return simulated_library_path(own_name); }
    [[nodiscard]] std::string installed_path() const { return simulated_library_path(installed); }
    [[nodiscard]] std::string soname() const { return installed.substr(installed.rfind('/') + 1); }
};

// The one that CISTERN_TEST_VENDOR names; without it, the first.
const Vendor &vendor();

// What a host program did about the driver, and what the provider must then find.
struct Host {
    cistern_driver_route route;
    std::string library;  // the path of the one that must get the calls
    std::string spec = vendor().provider;
    std::vector<cistern_symbol> symbols{};
    void *handle = nullptr;  // the host's own, which it closes early
};

Host prepare_host();

// Registers the providers if they are linked in, and says whether they are.
bool register_linked_providers();

}  // namespace cistern::test
