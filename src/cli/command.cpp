#include "src/cli/command.hpp"

#include <getopt.h>

#include <algorithm>
#include <charconv>
#include <cstdio>

#include "src/cli/errors.hpp"

namespace cistern::cli {
namespace {

std::string spelling(const Option &option) {
    std::string text = std::string{"--"} + option.name;
    return option.value_name == nullptr ? text : text + " " + option.value_name;
}

void print_help(const Command &command) {
    std::printf("Usage: cistern %s", command.name);
    if (command.operand_name != nullptr && !command.takes_program) {
        std::printf(command.needs_operand ? " %s%s" : " [%s]%s", command.operand_name,
                    command.takes_several ? "..." : "");
    }
    for (const Option &option : command.options) {
        std::printf(" [%s]%s", spelling(option).c_str(), option.repeats ? "..." : "");
    }
    if (command.takes_program) std::printf(" [--] %s [ARGUMENT]...", command.operand_name);
    std::printf("\n\n%s.\n%s\n\nOptions:\n", command.summary, command.details);
    for (const Option &option : command.options) {
        std::printf("  %-18s %s\n", spelling(option).c_str(), option.help);
    }
    std::printf("  %-18s %s\n", "-h, --help", "print this help");
}

// By the whole name. getopt_long takes an abbreviation too, which a later option could spoil.
const Option &find_option(const Command &command, const std::string &name) {
    for (const Option &option : command.options) {
        if (name == std::string{"--"} + option.name) return option;
    }
    throw BadUsage("unknown option \"" + name + "\"");
}

std::string first_operand(const Command &command, const std::vector<std::string> &operands) {
    const size_t most = command.operand_name == nullptr ? 0 : 1;
    if (operands.size() > most && !command.takes_several)
        throw BadUsage("unexpected argument \"" + operands[most] + "\"");
    if (!operands.empty()) return operands[0];
    if (most == 1 && command.needs_operand) {
        throw BadUsage(std::string{"missing "} + command.operand_name);
    }
    return {};
}

}  // namespace

std::vector<std::string> Arguments::values(const std::string &option) const {
    std::vector<std::string> found;
    for (const auto &[name, given] : options) {
        if (name == option) found.push_back(given);
    }
    return found;
}

std::optional<std::string> Arguments::value(const std::string &option) const {
    const auto found = options.find(option);
    if (found == options.end()) return std::nullopt;
    return found->second;
}

std::chrono::seconds Arguments::timeout() const {
    const std::string text = value("timeout").value_or("30");
    int32_t seconds = 0;
    const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), seconds);
    if (error != std::errc{} || stop != text.data() + text.size() || seconds <= 0) {
        throw BadUsage("bad timeout \"" + text + "\"; give a whole number of seconds, from 1");
    }
    return std::chrono::seconds{seconds};
}

void run_command(const Command &command, std::span<char *> words) {
    std::vector<option> table{{"help", no_argument, nullptr, 'h'}};
    for (const Option &each : command.options) {
        table.push_back({each.name, each.value_name == nullptr ? no_argument : required_argument});
    }
    table.push_back({});
    Arguments arguments;
    std::vector<std::string> operands;
    const auto count = static_cast<int>(words.size());
    // With "-" the words keep their order and an operand has the code 1; ":" silences the errors.
    for (int code = 0, start = optind;
         (code = getopt_long(count, words.data(), "-:h", table.data(), nullptr)) != -1;
         start = optind) {
        if (code == 'h') return print_help(command);
        if (code == 1 && command.takes_program) {
            --optind;
            break;
        }
        if (code == 1) {
            operands.emplace_back(optarg);
            continue;
        }
        const std::string word = words[static_cast<size_t>(start)];
        const std::string name = word.substr(0, word.find('='));
        const Option &given = find_option(command, name);
        const bool has_value = given.value_name != nullptr;
        if (code != 0) throw BadUsage(name + (has_value ? " needs a value" : " takes no value"));
        if (has_value && !given.repeats && arguments.options.contains(given.name)) {
            throw BadUsage(name + " is given twice");
        }
        arguments.options.emplace(given.name, has_value ? optarg : "");
    }
    arguments.program = words.subspan(static_cast<size_t>(optind));
    const size_t taken = command.takes_program ? std::min<size_t>(arguments.program.size(), 1)
                                               : arguments.program.size();
    operands.insert(operands.end(), arguments.program.data(), arguments.program.data() + taken);
    arguments.operand = first_operand(command, operands);
    arguments.operands = std::move(operands);
    command.run(arguments);
}

}  // namespace cistern::cli
