// What tells the programs of route_test.cpp apart: each is linked with one of the other files here.
#pragma once

#include <cistern/cistern.h>

#include <string>
#include <vector>

namespace cistern::test {

// What a host program did about the driver, and what the provider must then find.
struct Host {
    cistern_driver_route route;
    std::string library;  // the path of the one that must get the calls
    std::string spec = "cuda";
    std::vector<cistern_symbol> symbols{};
    void *handle = nullptr;  // the host's own, which it closes early
};

Host prepare_host();

// Registers the provider if it is linked in, and says whether it is.
bool register_linked_provider();

// The simulated driver under the real one's soname.
inline constexpr const char *installed_driver = "installed/libcuda.so.1";

}  // namespace cistern::test
