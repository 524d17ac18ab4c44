// The GPU providers that the core knows by name, and how to tell that their drivers are loaded.
#pragma once

#include <array>

namespace cistern::core {

struct Vendor {
    const char *provider;
    const char *library;  // how its file's name starts
    const char *symbol;   // for a driver under another name
};

// In the order in which auto tries them.
inline constexpr std::array vendors{
    Vendor{"cuda", "libcuda.so", "cuPointerGetAttributes"},
    Vendor{"hip", "libamdhip64.so", "hipPointerGetAttributes"},
    Vendor{"level_zero", "libze_loader.so", "zeMemGetAllocProperties"},
};

}  // namespace cistern::core
