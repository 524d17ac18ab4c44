// What the checks ask of the operating system.
#include <windows.h>
// It needs the header above.
#include <psapi.h>

#include "src/cli/check/checks.hpp"

namespace cistern::cli {

const bool has_fork = false;

void check_fork(Trial &) {
    skip("Windows has no fork");
}

size_t host_page_bytes() {
    SYSTEM_INFO info{};
    GetSystemInfo(&info);
    return info.dwPageSize;
}

std::optional<int64_t> resident_bytes() {
    PROCESS_MEMORY_COUNTERS counters{};
    if (!GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters)) return {};
    return static_cast<int64_t>(counters.WorkingSetSize);
}

}  // namespace cistern::cli
