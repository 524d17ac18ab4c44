#include "src/core/provider/plugin_files.hpp"

#include "src/core/base/error.hpp"
#include "src/core/base/log.hpp"
#include "src/core/spec/text.hpp"
#include "src/platform/library.hpp"
#include "src/platform/process.hpp"

namespace cistern::core {
namespace {

constexpr std::string_view prefix = "cistern_";

// It is named like a plugin and is none.
bool is_other_library(std::string_view name) {
    return name == "malloc";
}

std::string file_of(const std::string &name) {
    return platform::library_file(std::string{prefix} + name);
}

std::vector<std::string> folders() {
    std::vector<std::string> found;
    if (std::string own = platform::own_folder(); !own.empty()) found.push_back(std::move(own));
    const char *path = platform::environment("CISTERN_PLUGIN_PATH");
    for (std::string &folder : split(path == nullptr ? "" : path, platform::path_list_separator)) {
        if (platform::is_absolute(folder)) {
            found.push_back(std::move(folder));
        } else if (!folder.empty()) {
            // It would let whoever can write to the working directory run code in this process.
            log(CISTERN_LOG_WARNING, "CISTERN_PLUGIN_PATH: %s is ignored; use an absolute path",
                in_quotes(folder).c_str());
        }
    }
    return found;
}

}  // namespace

std::string find_own_file(const std::string &name) {
    for (std::string &path : folders()) {
        if (platform::file_exists(path.append("/").append(name))) return std::move(path);
    }
    return "";
}

const cistern_plugin *load_plugin_file(const std::string &name) {
    const std::string path = is_other_library(name) ? "" : find_own_file(file_of(name));
    if (path.empty()) return nullptr;
    std::string error = path + " gave no plugin";
    void *entry = platform::load_symbol(path, "cistern_plugin_" + name, error);
    const cistern_plugin *plugin =
        entry == nullptr ? nullptr : reinterpret_cast<const cistern_plugin *(*)()>(entry)();
    if (plugin == nullptr)
        throw Error{CISTERN_UNAVAILABLE, "cannot load plugin " + in_quotes(name) + ": " + error};
    log(CISTERN_LOG_INFO, "loaded plugin %s", path.c_str());
    return plugin;
}

std::vector<std::string> plugin_file_names() {
    std::vector<std::string> names;
    for (const std::string &folder : folders()) {
        for (const std::string &library : platform::libraries_in(folder)) {
            if (library.starts_with(prefix) && is_identifier(library) &&
                !is_other_library(library.substr(prefix.size()))) {
                names.push_back(library.substr(prefix.size()));
            }
        }
    }
    return names;
}

std::string plugin_search_advice(const std::string &name) {
    return "there is no " + file_of(name) + " in " + joined(folders()) +
           "; add its folder to CISTERN_PLUGIN_PATH, or link it and call cistern_plugin_register";
}

}  // namespace cistern::core
