// Finding and opening the build's shared objects, wherever the build has been copied to.
#pragma once

#include <dlfcn.h>

#include <filesystem>
#include <stdexcept>
#include <string>

namespace cistern::test {

// A file under the build's lib folder.
inline std::filesystem::path built_library(const std::string &name) {
    return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib" /
           name;
}

// A shared object, opened RTLD_LOCAL.
class Module {
public:
    explicit Module(const std::filesystem::path &path)
        : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
        if (handle_ == nullptr) throw std::runtime_error(dlerror());
    }

    Module(const Module &) = delete;
    Module &operator=(const Module &) = delete;
    ~Module() { dlclose(handle_); }

    // Null if it is not exported.
    template <typename Function>
    Function *find(const char *name) const {
        return reinterpret_cast<Function *>(dlsym(handle_, name));
    }

private:
    void *handle_;
};

}  // namespace cistern::test

// The module's own copy of a declared function.
#define MODULE_FUNCTION(module, function) (module).find<decltype(function)>(#function)
