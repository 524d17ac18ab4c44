// Which pools are debugged.
#include <cistern/debug.h>

#include "src/debug/exit.hpp"
#include "src/debug/guard.hpp"
#include "src/support/try.hpp"

namespace cistern::debug {
namespace {

constexpr const char *debug_variable = "CISTERN_DEBUG";

bool is_on(const char *variable) {
    int value = 0;
    core::check(core::boolean_variable(variable, &value));
    return value != 0;
}

// Guards would shift the blocks of a file, a named mapping or the program's own buffer, and poison
// would wipe them. Shared memory that comes in pages has no name.
bool may_have_contents(const cistern_provider &provider) {
    constexpr uint64_t flags = CISTERN_PROVIDER_SHARED_MAPPING | CISTERN_PROVIDER_ALIASES_PAGES;
    return (provider.info.flags & flags) == CISTERN_PROVIDER_SHARED_MAPPING ||
           is_borrowed(provider);
}

void set_default(const cistern_provider &provider, core::Settings &settings) {
    if (!settings.contains("debug") && is_on(debug_variable) && !may_have_contents(provider))
        settings["debug"] = "on";
}

void open(cistern_pool &pool) {
    const bool finds_leaks = is_on("CISTERN_LEAKS");
    if (finds_leaks) report_leaks_at_exit();
    read_fault_status();
    const bool writes = core::option_number(&pool.settings.options, "debug") != 0;
    pool.settings.needs_call_sites |= writes || finds_leaks;
    const bool is_undecided = core::option_text(&pool.settings.options, "debug") == nullptr &&
                              platform::environment(debug_variable) == nullptr;
    const bool is_watched = is_undecided && pool.provider->info.kind == CISTERN_MEMORY_HOST &&
                            !may_have_contents(*pool.provider) &&
                            platform::checker::name() != nullptr;
    if (writes || is_watched) pool.extensions.ensure<Guard>(pool, writes);
}

constexpr cistern_option key{sizeof key, "debug", CISTERN_OPTION_BOOLEAN, nullptr, nullptr};

}  // namespace

constinit core::ExtensionType extension{
    .keys = {&key, 1},
    .has_first_openers_keys = true,
    .read_settings = set_default,
    .open = open,
    .lock = &ledger_lock,
    .lock_rank = core::LockRank::in_query,
};

}  // namespace cistern::debug

using namespace cistern::core;
using namespace cistern::debug;

cistern_status cistern_pool_verify(cistern_pool *pool) {
    CISTERN_TRY(check_usable(pool, __func__));
    Guard *guard = pool->extensions.find<Guard>();
    if (guard == nullptr || !guard->writes()) {
        return fail(
            CISTERN_UNSUPPORTED,
            "%s: the pool has no guard bytes; open it with debug=on, or set CISTERN_DEBUG=on",
            __func__);
    }
    const cistern_status checked = guard->check_all(Ledger::IfClaimed::wait);
    const cistern_status found = guard->take_findings();
    return found != CISTERN_OK ? found : checked;
}
