// The GPU providers that the core knows by name, and how to tell that their drivers are loaded.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace cistern::core {

struct Vendor {
    const char *provider;
    const char *library;  // how its file's name starts
    const char *symbol;   // for a driver under another name
};

constexpr const char *by_system([[maybe_unused]] const char *posix,
                                [[maybe_unused]] const char *windows) {
#ifdef _WIN32
    return windows;
#else
    return posix;
#endif
}

// In the order in which auto tries them.
inline constexpr std::array vendors{
    Vendor{"cuda", by_system("libcuda.so", "nvcuda.dll"), "cuPointerGetAttributes"},
    Vendor{"hip", by_system("libamdhip64.so", "amdhip64"), "hipPointerGetAttributes"},
    Vendor{"level_zero", by_system("libze_loader.so", "ze_loader.dll"), "zeMemGetAllocProperties"},
};

inline bool is_vendor(std::string_view provider) {
    return std::ranges::any_of(vendors,
                               [&](const Vendor &each) { return provider == each.provider; });
}

}  // namespace cistern::core
