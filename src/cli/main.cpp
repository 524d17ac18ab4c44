#include <cistern/base.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string_view>

#include "src/cli/command.hpp"
#include "src/cli/errors.hpp"
#include "src/cli/system.hpp"

namespace cistern::cli {
namespace {

constexpr int exit_failure = 1;
constexpr int exit_bad_input = 2;
constexpr std::array commands{
#ifdef CISTERN_RUN_LIBRARY
    &run_program_command, &ps_command,    &suspend_command, &resume_command,
#endif
    &info_command,        &check_command, &replay_command,  &report_command, &inspect_command};

void print_help() {
    std::puts("Usage: cistern COMMAND [OPTION]...\n\nCommands:");
    for (const Command *command : commands) {
        std::printf("  %-9s %s\n", command->name, command->summary);
    }
    std::puts(
        "\n\"cistern COMMAND --help\" describes a command; \"cistern --version\" prints the "
        "version.\nThe exit code is 0 on success, 1 if the work failed, and 2 for bad input.");
}

const Command *find_command(std::string_view name) {
    for (const Command *command : commands) {
        if (name == command->name) return command;
    }
    return nullptr;
}

void run(std::span<char *> words) {
    if (words.empty()) throw BadUsage("missing COMMAND");
    const std::string first = words[0];
    if (const Command *command = find_command(first)) {
        run_command(*command, words);
    } else if (first == "--help" || first == "-h" || first == "help") {
        print_help();
    } else if (first == "--version") {
        std::printf("cistern %d.%d.%d\n", CISTERN_VERSION_MAJOR, CISTERN_VERSION_MINOR,
                    CISTERN_VERSION_PATCH);
    } else {
        throw BadUsage("unknown command \"" + first + "\"");
    }
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
        throw Failure(std::string{"cannot write the output: "} + std::strerror(errno));
    }
}

int report(const std::exception &error, int exit_code) {
    std::fprintf(stderr, "cistern: %s\n", error.what());
    return exit_code;
}

}  // namespace
}  // namespace cistern::cli

int main(int argc, char **argv) {
    using namespace cistern::cli;
    const std::span<char *> words{argv + 1, argv + argc};
    make_standard_input_binary();
    try {
        run(words);
        return 0;
    } catch (const BadUsage &error) {
        const bool in_command = !words.empty() && find_command(words[0]) != nullptr;
        std::fprintf(stderr, "cistern: %s; see \"cistern %s%s--help\"\n", error.what(),
                     in_command ? words[0] : "", in_command ? " " : "");
        return exit_bad_input;
    } catch (const CannotStart &error) {
        return report(error, error.exit_code);
    } catch (const BadInput &error) {
        return report(error, exit_bad_input);
    } catch (const std::exception &error) {
        return report(error, exit_failure);
    }
}
