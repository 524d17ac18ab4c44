#include "src/platform/library.hpp"

#include <dirent.h>
#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <memory>
#include <string_view>

// A program that is linked statically has none.
#pragma weak _DYNAMIC

namespace cistern::platform {
namespace {

constexpr std::string_view library_prefix = "lib";
constexpr std::string_view library_suffix = ".so";

struct Closer {
    void operator()(DIR *folder) const { closedir(folder); }
    void operator()(FILE *file) const { (void)std::fclose(file); }
};

// The loader's name for the module that holds this code; empty for the program itself.
const char *own_module() {
    Dl_info info;
    void *module = nullptr;
    if (dladdr1(reinterpret_cast<void *>(&own_module), &info, &module, RTLD_DL_LINKMAP) == 0) {
        return "";
    }
    return static_cast<link_map *>(module)->l_name;
}

// The kernel's name for it, which is absolute whatever the working directory has become.
std::string own_mapping() {
    const std::unique_ptr<FILE, Closer> maps{std::fopen("/proc/self/maps", "re")};
    const auto here = reinterpret_cast<uintptr_t>(&own_mapping);
    std::string buffer(8192, '\0');
    while (maps && std::fgets(buffer.data(), static_cast<int>(buffer.size()), maps.get())) {
        char *rest = nullptr;
        const uintmax_t begin = std::strtoumax(buffer.c_str(), &rest, 16);
        if (here < begin || here >= std::strtoumax(rest + 1, nullptr, 16)) continue;
        const std::string_view line = buffer.c_str();
        const size_t path = line.find('/');
        return path == std::string_view::npos ? "" : std::string{line.substr(path)};
    }
    return "";
}

}  // namespace

constinit const char path_list_separator = ':';

bool is_absolute(std::string_view path) {
    return path.starts_with('/');
}

std::string library_file(const std::string &name) {
    return std::string{library_prefix}.append(name).append(library_suffix);
}

std::vector<std::string> libraries_in(const std::string &folder) {
    std::vector<std::string> names;
    const std::unique_ptr<DIR, Closer> listing{opendir(folder.c_str())};
    while (const dirent *entry = listing ? readdir(listing.get()) : nullptr) {
        std::string_view name = entry->d_name;
        if (!name.starts_with(library_prefix) || !name.ends_with(library_suffix)) continue;
        name.remove_prefix(library_prefix.size());
        name.remove_suffix(library_suffix.size());
        names.emplace_back(name);
    }
    return names;
}

bool file_exists(const std::string &path) {
    return access(path.c_str(), F_OK) == 0;
}

void *load_symbol(const std::string &path, const std::string &symbol, std::string &error) {
    void *library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    void *address = library == nullptr ? nullptr : dlsym(library, symbol.c_str());
    if (address != nullptr) return address;
    const char *reason = dlerror();
    error = reason != nullptr ? reason : path + ": " + symbol + " is null";
    if (library != nullptr) dlclose(library);
    return nullptr;
}

uint64_t loads_stamp() {
    uint64_t loads = 0;
    const auto read = [](dl_phdr_info *info, size_t, void *out) {
        *static_cast<uint64_t *>(out) = info->dlpi_adds;
        return 1;
    };
    dl_iterate_phdr(read, &loads);
    return loads;
}

bool has_library(std::string_view start) {
    const auto matches = [](dl_phdr_info *info, size_t, void *wanted) {
        const std::string_view path = info->dlpi_name;
        const std::string_view file = path.substr(path.rfind('/') + 1);
        return file.starts_with(*static_cast<std::string_view *>(wanted)) ? 1 : 0;
    };
    return dl_iterate_phdr(matches, &start) != 0;
}

bool has_symbol(const char *symbol) {
    if (dlsym(RTLD_DEFAULT, symbol) != nullptr) return true;
    dlerror();
    return false;
}

std::string own_folder() {
    std::string path = own_module();
    if (!is_absolute(path)) path = own_mapping();
    return path.substr(0, path.rfind('/'));
}

// Opening a module that is still loading would run its constructors early, so one that was linked
// to stay is left alone.
void pin_own_module() {
    for (const ElfW(Dyn) *entry = _DYNAMIC; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
        if (entry->d_tag == DT_FLAGS_1 && (entry->d_un.d_val & DF_1_NODELETE) != 0) return;
    }
    const char *name = own_module();
    if (*name != '\0' && dlopen(name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) == nullptr) {
        dlerror();
    }
}

}  // namespace cistern::platform
