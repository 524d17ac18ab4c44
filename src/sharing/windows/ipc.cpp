// Sharing stands on passing descriptors over a local socket, and on robust mutexes.
#include <cistern/ipc.h>

#include "src/sharing/extension.hpp"

namespace cistern::sharing {

constinit core::ExtensionType exports_extension{};
constinit core::ExtensionType imports_extension{
    .keys = keys, .read_settings = check_keys, .open = settle_keys};

}  // namespace cistern::sharing

namespace {

cistern_status refuse(const char *function) {
    return cistern::core::fail(CISTERN_UNSUPPORTED,
                               "%s: Cistern does not share memory between processes on Windows",
                               function);
}

}  // namespace

cistern_status cistern_ipc_can_export(const void *) {
    return refuse(__func__);
}

cistern_status cistern_ipc_export(const void *, cistern_ipc_handle *) {
    return refuse(__func__);
}

cistern_status cistern_ipc_open(cistern_pool *, const cistern_ipc_handle *, void **ptr) {
    if (ptr != nullptr) *ptr = nullptr;
    return refuse(__func__);
}

cistern_status cistern_ipc_close(void *ptr) {
    return ptr == nullptr ? CISTERN_OK : refuse(__func__);
}
