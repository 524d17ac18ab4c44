// Nothing here could name a frame, so none is recorded.
#include "src/platform/stack.hpp"

#include <windows.h>

#include <cstdio>

namespace cistern::platform {

size_t read_stack(std::span<uintptr_t> /*calls*/) {
    return 0;
}

bool locate_code(uintptr_t /*address*/, CodePlace & /*place*/) {
    return false;
}

std::string filter_through(const std::string & /*program*/, std::string_view /*lines*/) {
    return "";
}

void fail_at_end(int status) {
    (void)std::fflush(nullptr);
    TerminateProcess(GetCurrentProcess(), static_cast<UINT>(status));
}

}  // namespace cistern::platform
