// Telling hosts and processes apart, and secrets.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cistern::platform {

// The same for processes that can reach each other's local sockets: those of one boot of one host,
// in one network namespace. 0 if that cannot be told.
uint64_t host_identity();

// Differs between the running processes of a host, whatever their PID namespaces.
uint64_t process_identity();

// 0 or an errno. It takes up to 256 bytes.
int fill_randomly(void *bytes, size_t size);

}  // namespace cistern::platform
