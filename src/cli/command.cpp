#include "src/cli/command.hpp"

#include <getopt.h>

#include <cstdio>

#include "src/cli/errors.hpp"

namespace cistern::cli {
namespace {

// What getopt_long returns for an operand, and for a command's first option.
constexpr int operand_code = 1;
constexpr int first_option_code = 256;

std::string spelling(const Option &option) {
    std::string text = std::string{"--"} + option.name;
    return option.value_name == nullptr ? text : text + " " + option.value_name;
}

void print_help(const Command &command) {
    std::printf("Usage: cistern %s", command.name);
    if (command.operand_name != nullptr) std::printf(" %s", command.operand_name);
    for (const Option &option : command.options) std::printf(" [%s]", spelling(option).c_str());
    std::printf("\n\n%s.\n%s\n\nOptions:\n", command.summary, command.details);
    for (const Option &option : command.options) {
        std::printf("  %-18s %s\n", spelling(option).c_str(), option.help);
    }
    std::printf("  %-18s %s\n", "-h, --help", "print this help");
}

std::vector<option> getopt_table(const Command &command) {
    std::vector<option> table;
    for (const Option &each : command.options) {
        table.push_back({each.name, each.value_name == nullptr ? no_argument : required_argument,
                         nullptr, first_option_code + static_cast<int>(table.size())});
    }
    table.push_back({"help", no_argument, nullptr, 'h'});
    table.push_back({});
    return table;
}

std::string only_operand(const Command &command, const std::vector<std::string> &operands) {
    const size_t wanted = command.operand_name == nullptr ? 0 : 1;
    if (operands.size() < wanted) throw BadUsage(std::string{"missing "} + command.operand_name);
    if (operands.size() > wanted) {
        throw BadUsage("unexpected argument \"" + operands[wanted] + "\"");
    }
    return wanted == 0 ? std::string{} : operands[0];
}

}  // namespace

void run_command(const Command &command, std::span<char *> words) {
    const std::vector<option> table = getopt_table(command);
    Arguments arguments;
    std::vector<std::string> operands;
    const auto count = static_cast<int>(words.size());
    while (optind < count) {
        const std::string word = words[static_cast<size_t>(optind)];
        // The leading '-' lets options follow the operand even under POSIXLY_CORRECT.
        const int code = getopt_long(count, words.data(), "-:h", table.data(), nullptr);
        if (code == -1) break;
        if (code == 'h') return print_help(command);
        if (code == ':') throw BadUsage(word + " needs a value");
        if (code == operand_code) {
            operands.push_back(word);
        } else if (code >= first_option_code) {
            const Option &given = command.options[static_cast<size_t>(code - first_option_code)];
            arguments.options[given.name] = optarg == nullptr ? "" : optarg;
        } else {
            throw BadUsage("unknown option \"" + word + "\"");
        }
    }
    operands.insert(operands.end(), words.begin() + optind, words.end());
    arguments.operand = only_operand(command, operands);
    command.run(arguments);
}

}  // namespace cistern::cli
