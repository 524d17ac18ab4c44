// cistern run: becomes the program, with the hooks preloaded.
#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <filesystem>

#include "src/cli/command.hpp"
#include "src/cli/handles.hpp"
#include "src/run/common/keys.hpp"

namespace cistern::cli {
namespace {

namespace fs = std::filesystem;

void append(const char *variable, const std::string &item) {
    const char *old = std::getenv(variable);
    setenv(variable,
           (old == nullptr || *old == '\0' ? item : std::string{old} + ":" + item).c_str(), 1);
}

[[noreturn]] void refuse_keys(const std::string &text, const std::string &cause) {
    throw BadInput("--options \"" + text + "\": " + cause);
}

// The library's message starts with a spec that the user never wrote.
std::string cause_in(const std::string &message) {
    const size_t end_of_spec = message.find("\": ");
    return end_of_spec == std::string::npos ? message : message.substr(end_of_spec + 3);
}

run::Keys parse_keys(const std::string &text) try {
    return run::Keys{text};
} catch (const std::invalid_argument &error) {
    refuse_keys(text, cause_in(error.what()) +
                          ". Only keys go here; CISTERN_DEFAULT chooses the provider of \"auto\"");
}

run::Keys checked_keys(const std::string &text) {
    run::Keys keys = parse_keys(text);
    if (const std::string limit = keys.word("limit");
        !limit.empty() && !limit.ends_with('%') && keys.cap_bytes(SIZE_MAX) < size_t{1} << 20)
        refuse_keys(text, "the limit is under 1 MiB; write a unit, as in 8GiB");
    for (const char *key : {"name", "split"}) {
        if (keys.has(key))
            refuse_keys(text, std::string{"run chooses the key \""} + key + "\" itself");
    }
    if (keys.word("memory") == "pinned")
        refuse_keys(text, "programs need device or managed memory");
    if (keys.word("streams") == "declared")
        refuse_keys(text, "programs do not declare their streams");
    // Every key is checked before a driver is looked for, and this one is none.
    cistern_pool *pool = nullptr;
    const std::string spec = "cuda" + keys.without({"driver"}) + ",driver=/dev/null";
    if (cistern_pool_open(spec.c_str(), &pool) == CISTERN_INVALID_ARGUMENT)
        refuse_keys(text, cause_in(cistern_last_error()));
    return keys;
}

// The program may change its working folder.
void set_trace(const std::string &file) {
    if (file.empty()) throw BadUsage("--trace needs a file");
    const fs::path path = fs::absolute(file);
    if (fs::is_directory(path))
        throw BadInput("cannot write the trace " + file + ": it is a folder");
    if (access(path.parent_path().c_str(), W_OK) != 0)
        throw BadInput("cannot write the trace " + file + ": " + std::strerror(errno));
    setenv("CISTERN_TRACE", path.c_str(), 1);
}

void preload() {
    Dl_info core{};
    dladdr(cistern_status_name(CISTERN_OK), &core);
    const fs::path folder = fs::canonical(fs::path{core.dli_fname}.parent_path());
    const std::string file = folder / CISTERN_RUN_LIBRARY;
    if (!fs::exists(file)) throw Failure("this installation lacks " + file);
    if (file.find_first_of(":;") != std::string::npos)
        throw Failure("the loader cannot take " + file +
                      "; install Cistern where the path has no : or ;");
    // A space would end an entry of LD_PRELOAD.
    const bool has_space = file.find(' ') != std::string::npos;
    if (has_space) append("LD_LIBRARY_PATH", folder);
    // A static copy of Cistern finds cistern-names there.
    append("CISTERN_PLUGIN_PATH", folder);
    // Last, so that the others still see the program's own calls.
    append("LD_PRELOAD", has_space ? CISTERN_RUN_LIBRARY : file);
    // AddressSanitizer refuses to start behind any other library.
    append("ASAN_OPTIONS", "verify_asan_link_order=0");
    // UCX's usual default. The preloaded library must know the mode for certain.
    setenv("UCX_MEM_CUDA_HOOK_MODE", "bistro", 0);
}

void start(const Arguments &arguments) {
    const char *inherited = std::getenv(run::keys_variable);
    const std::string keys =
        arguments.value("options").value_or(inherited == nullptr ? "" : inherited);
    const std::string limit = checked_keys(keys).word("limit");
    setenv(run::keys_variable, keys.c_str(), 1);
    // For the pools that the program opens itself.
    if (!limit.empty()) setenv("CISTERN_DEVICE_LIMIT", limit.c_str(), 1);
    if (const auto trace = arguments.value("trace")) set_trace(*trace);
    if (arguments.options.contains("debug")) {
        setenv("CISTERN_DEBUG", "on", 1);
        setenv("CISTERN_LEAKS", "on", 0);
        setenv("CISTERN_FAULT_STATUS", "23", 0);
    }
    if (const char *status = std::getenv("CISTERN_FAULT_STATUS");
        status != nullptr && (status[std::strspn(status, "0123456789")] != '\0' ||
                              std::strtoul(status, nullptr, 10) > 255))
        throw BadInput("CISTERN_FAULT_STATUS must be an exit status, from 0 to 255");
    preload();
    execvp(arguments.program[0], arguments.program.data());
    const int error = errno;
    const std::string &name = arguments.operand;
    const bool is_here = name.find('/') == std::string::npos && fs::exists(name);
    std::string advice = is_here ? "; for the one in this folder, write ./" + name : "";
    if (name.ends_with(".py"))
        advice = "; for a script, use the cistern command of the Python package";
    throw CannotStart{"cannot run " + name + ": " + std::strerror(error) + advice, error != ENOENT};
}

constexpr std::array run_options{
    Option{"options", "KEYS", "of its pools of device memory, such as limit=40GiB"},
    Option{"trace", "FILE", "record its allocations, for cistern report and replay"},
    Option{"debug", nullptr,
           "find leaks and overruns; if there are any, exit with 23 instead of 0"},
};

}  // namespace

constinit const Command run_program_command{
    .name = "run",
    .operand_name = "PROGRAM",
    .summary = "Run an unchanged program with its GPU memory in pools",
    .details =
        "It serves CUDA, HIP, Level Zero and SYCL, in the program and in all that it starts.\nThe "
        "exit status is the program's.",
    .options = run_options,
    .run = start,
    .takes_program = true};

}  // namespace cistern::cli
