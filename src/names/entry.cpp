// What libcistern loads when it has a call site to show.
#include <cstdio>
#include <mutex>

#include "src/names/namer.hpp"
#include "src/support/frames.hpp"

extern "C" [[gnu::visibility("default")]] cistern::frames::NameSite cistern_name_site;

// It is called at exit, so nothing here is destroyed. A forked child may find the lock held for
// good.
void cistern_name_site(const char *frames, char *site, size_t site_bytes) try {
    static constinit std::mutex mutex;
    static auto *const kept = new cistern::names::Namer;
    const std::unique_lock lock{mutex, std::try_to_lock};
    const std::string text = lock ? kept->site_of(frames) : cistern::names::Namer{}.site_of(frames);
    (void)std::snprintf(site, site_bytes, "%s", text.c_str());
} catch (const std::exception &error) {
    (void)std::snprintf(site, site_bytes, "an unknown place (%s)", error.what());
}
