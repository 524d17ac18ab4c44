// What a subcommand declares. Each lives in a file of its own, and main lists them.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

namespace cistern::cli {

struct Option {
    const char *name;
    const char *value_name;  // null for a flag
    const char *help;
};

struct Arguments {
    std::string operand;
    std::map<std::string, std::string> options;  // a flag's value is empty
};

struct Command {
    const char *name;
    const char *operand_name;  // null if it takes none
    const char *summary;
    const char *details;
    std::span<const Option> options;
    void (*run)(const Arguments &arguments);
};

extern const Command check_command;
extern const Command info_command;
extern const Command inspect_command;
extern const Command replay_command;

// Parses the words from the subcommand's name on, then runs it or prints its help.
void run_command(const Command &command, std::span<char *> words);

}  // namespace cistern::cli
