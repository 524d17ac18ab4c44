#include "src/core/provider/plugin_registry.hpp"

#include <set>

#include "src/core/base/abi.hpp"
#include "src/core/base/assembly.hpp"
#include "src/core/base/locks.hpp"
#include "src/core/provider/plugin_files.hpp"
#include "src/core/spec/text.hpp"

namespace cistern::core {
namespace {

// Entries are only ever added, at the front.
struct Entry {
    const cistern_plugin *plugin;
    const Entry *next;
};

constinit std::atomic<const Entry *> entries{nullptr};

// The first that visit accepts, or null.
template <typename Visit>
const cistern_plugin *find_plugin(Visit visit) {
    for (const cistern_plugin *plugin : assembly::built_in_plugins) {
        if (visit(*plugin)) return plugin;
    }
    for (const Entry *entry = entries; entry != nullptr; entry = entry->next) {
        if (visit(*entry->plugin)) return entry->plugin;
    }
    return nullptr;
}

const cistern_plugin *find_known(std::string_view name) {
    return find_plugin([name](const cistern_plugin &plugin) { return name == plugin.name; });
}

void validate(const cistern_plugin *theirs) {
    const cistern_plugin plugin = read_struct(theirs);
    if (plugin.abi_version != CISTERN_PLUGIN_ABI_VERSION) {
        throw Error{CISTERN_VERSION_MISMATCH,
                    "the plugin was built for ABI version " + std::to_string(plugin.abi_version) +
                        ", and this Cistern has version " +
                        std::to_string(CISTERN_PLUGIN_ABI_VERSION) + "; rebuild it"};
    }
    const auto require = [&plugin](bool present, const char *what) {
        if (present) return;
        throw Error{
            CISTERN_INVALID_ARGUMENT,
            "plugin " + in_quotes(plugin.name == nullptr ? "" : plugin.name) + " lacks " + what};
    };
    require(plugin.name != nullptr && is_identifier(plugin.name) &&
                std::string_view{plugin.name} != "auto",
            "a name of lower-case letters, digits and underscores, other than auto");
    require(plugin.provider != nullptr || plugin.pool != nullptr, "both a provider and a pool");
    if (plugin.provider != nullptr) {
        const cistern_provider_ops ops = read_struct(plugin.provider);
        require(ops.create && ops.destroy && ops.describe && ops.alloc && ops.free,
                "one of a provider's create, destroy, describe, alloc and free");
    }
    if (plugin.pool != nullptr) {
        const cistern_pool_ops ops = read_struct(plugin.pool);
        require(ops.create && ops.destroy && ops.alloc && ops.free && ops.query && ops.count &&
                    ops.reset,
                "one of a pool's create, destroy, alloc, free, query, count and reset");
    }
}

// Returns the plugin that now has the name, which is another if that came first.
const cistern_plugin *add(const cistern_plugin *plugin) {
    const std::lock_guard lock{locks::tables};
    if (const cistern_plugin *known = find_known(plugin->name)) return known;
    entries = new Entry{plugin, entries};
    return plugin;
}

// Null if there is no such file.
const cistern_plugin *load(const std::string &name) {
    const cistern_plugin *plugin = load_plugin_file(name);
    if (plugin == nullptr) return nullptr;
    validate(plugin);
    if (name != plugin->name) {
        throw Error{CISTERN_INVALID_ARGUMENT,
                    "the file of plugin " + in_quotes(name) + " holds " + in_quotes(plugin->name)};
    }
    return plugin;
}

template <typename Ops>
std::set<std::string> known_names(const Ops *cistern_plugin::*part) {
    std::set<std::string> names;
    find_plugin([&](const cistern_plugin &plugin) {
        if (read_struct(&plugin).*part != nullptr) names.emplace(plugin.name);
        return false;
    });
    return names;
}

template <typename Ops>
Ops find_ops(const std::string &name, const Ops *cistern_plugin::*part, const std::string &what) {
    const cistern_plugin *plugin = find_known(name);
    if (plugin == nullptr && is_identifier(name)) {
        plugin = load(name);
        if (plugin != nullptr) plugin = add(plugin);
    }
    if (const Ops *ops = read_struct(plugin).*part) return read_struct(ops);

    if (const char *when = assembly::when_is_it_built(name); plugin == nullptr && when != nullptr)
        throw Error{CISTERN_UNAVAILABLE,
                    name + " is built only " + when + ", and " + plugin_search_advice(name)};
    const std::set<std::string> known = known_names(part);
    const std::vector<std::string> valid{known.begin(), known.end()};
    std::vector<std::string> likely = plugin_file_names();
    likely.insert(likely.end(), valid.begin(), valid.end());
    throw Error{CISTERN_UNAVAILABLE,
                "no " + what + " " + in_quotes(name) + "; " + suggestion(name, likely) + "known " +
                    what + "s are " + joined(valid) +
                    (plugin == nullptr ? ", and " + plugin_search_advice(name) : "")};
}

bool file_may_hold_provider(const std::string &name) {
    try {
        return read_struct(load(name)).provider != nullptr;
    } catch (const Error &) {
        return true;
    }
}

}  // namespace

cistern_provider_ops find_provider_ops(const std::string &name) {
    return find_ops(name, &cistern_plugin::provider, "provider");
}

const char *plugin_name(const std::string &name) {
    return find_known(name)->name;
}

cistern_pool_ops find_pool_ops(const std::string &name) {
    return find_ops(name, &cistern_plugin::pool, "pool");
}

}  // namespace cistern::core

using namespace cistern::core;

cistern_status cistern_plugin_register(const cistern_plugin *plugin) {
    if (plugin == nullptr) return fail_null(__func__, "plugin");
    cistern::assembly::start_runtime();
    return guarded([plugin] {
        validate(plugin);
        if (add(plugin) == plugin) return void(++registered_plugin_count);
        throw Error{CISTERN_BUSY, "another plugin is already known as " + in_quotes(plugin->name) +
                                      "; register this one before that name is first used"};
    });
}

cistern_status cistern_provider_list(void (*visit)(const char *name, void *user_data),
                                     void *user_data) {
    if (visit == nullptr) return fail_null(__func__, "visit");
    cistern::assembly::start_runtime();
    return guarded([&] {
        std::set<std::string> names = known_names(&cistern_plugin::provider);
        for (const std::string &name : plugin_file_names()) {
            if (find_known(name) == nullptr && file_may_hold_provider(name)) names.insert(name);
        }
        for (const std::string &name : names) visit(name.c_str(), user_data);
    });
}
