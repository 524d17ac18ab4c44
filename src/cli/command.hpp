// What a subcommand declares. Each lives in a file of its own, and main lists them.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace cistern::cli {

struct Option {
    const char *name;
    const char *value_name;  // null for a flag
    const char *help;
    bool repeats = false;
};

struct Arguments {
    std::string operand;
    std::vector<std::string> operands;  // that and the others, for a command that takes several
    std::span<char *> program;  // the operand and all after it, for a command that takes those
    std::multimap<std::string, std::string> options;  // a flag's value is empty

    // In the order given.
    [[nodiscard]] std::vector<std::string> values(const std::string &option) const;
    [[nodiscard]] std::optional<std::string> value(const std::string &option) const;
    // Of --timeout.
    [[nodiscard]] std::chrono::seconds timeout() const;
};

struct Command {
    const char *name;
    const char *operand_name;  // null if it takes none
    const char *summary;
    const char *details;
    std::span<const Option> options;
    void (*run)(const Arguments &arguments);
    bool needs_operand = true;
    bool takes_program = false;
    bool takes_several = false;
};

extern const Command check_command;
extern const Command info_command;
extern const Command inspect_command;
extern const Command replay_command;
extern const Command report_command;
extern const Command run_program_command;
extern const Command ps_command;
extern const Command suspend_command;
extern const Command resume_command;

// Parses the words from the subcommand's name on, then runs it or prints its help.
void run_command(const Command &command, std::span<char *> words);

}  // namespace cistern::cli
