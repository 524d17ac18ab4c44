// cistern ps, suspend and resume: asking the programs that run under Cistern.
#include <array>
#include <cerrno>
#include <charconv>
#include <csignal>
#include <fstream>

#include "src/cli/command.hpp"
#include "src/cli/errors.hpp"
#include "src/cli/json.hpp"
#include "src/cli/wording.hpp"
#include "src/run/common/channel.hpp"

namespace cistern::cli {
namespace {

using run::Socket;

constexpr std::chrono::seconds status_patience{2};

Json words_of(pid_t pid) {
    Json words = Json::array();
    std::ifstream file{"/proc/" + std::to_string(pid) + "/cmdline"};
    for (std::string word; std::getline(file, word, '\0');) words.push_back(word);
    return words;
}

Json survey() {
    std::multimap<pid_t, Json> by_pid;
    for (const run::ProgramId id : run::list_programs()) {
        const Socket socket = Socket::connect_to(id);
        if (!socket) continue;
        Json program{{"pid", socket.peer()},
                     {"command", words_of(socket.peer())},
                     {"state", "silent"},
                     {"pools", Json::array()}};
        const std::optional<run::Reply> reply = socket.ask("status", status_patience);
        if (const Json status = Json::parse(reply ? reply->text : "", nullptr, false);
            status.is_object())
            program.update(status);
        by_pid.emplace(socket.peer(), std::move(program));
    }
    Json programs = Json::array();
    for (auto &[pid, program] : by_pid) programs.push_back(std::move(program));
    return programs;
}

void print_row(const std::array<std::string, 8> &cells) {
    std::printf("%8s  %-10s  %-20s %10s %10s %10s %10s  %s\n", cells[0].c_str(), cells[1].c_str(),
                cells[2].c_str(), cells[3].c_str(), cells[4].c_str(), cells[5].c_str(),
                cells[6].c_str(), cells[7].c_str());
}

void print_program(const Json &program) {
    const std::string pid = program.at("pid").dump();
    const std::string state = program.at("state");
    std::string command;
    for (const Json &word : program.at("command"))
        command.append(command.empty() ? "" : " ").append(printable(word.get<std::string>()));
    bool has_row = false;
    for (const Json &pool : program.at("pools")) {
        const auto bytes = [&](const char *key) {
            const Json &value = pool.at("statistics").at(key);
            return value.is_null() ? "-" : bytes_text(value);
        };
        if (pool.at("statistics").at("peak_held_bytes") == 0) continue;
        has_row = true;
        print_row({pid, state,
                   pool.value("provider", "") + " " + pool.at("settings").value("memory", ""),
                   bytes("live_bytes"), bytes("held_bytes"), bytes("peak_held_bytes"),
                   bytes("limit_bytes"), command});
    }
    if (!has_row) print_row({pid, state, "-", "-", "-", "-", "-", command});
}

void list(const Arguments &arguments) {
    const Json programs = survey();
    if (arguments.options.contains("json")) return print_json({{"programs", programs}});
    if (programs.empty())
        return static_cast<void>(
            std::puts("No program of yours is using a GPU under cistern run."));
    print_row({"PID", "STATE", "POOL", "LIVE", "HELD", "PEAK", "LIMIT", "COMMAND"});
    for (const Json &program : programs) print_program(program);
}

std::string ask(const std::string &process, const std::string &request, const char *verb) {
    pid_t pid = 0;
    const auto [stop, error] =
        std::from_chars(process.data(), process.data() + process.size(), pid);
    if (error != std::errc{} || stop != process.data() + process.size() || pid <= 0)
        throw BadUsage("bad PID \"" + process + "\"");
    const auto failure = [&](const std::string &cause) {
        return Failure(std::string{"cannot "} + verb + " " + process + ": " + cause);
    };
    for (const run::ProgramId id : run::list_programs()) {
        const Socket socket = Socket::connect_to(id);
        if (socket.peer() != pid) continue;
        if (!socket.ask("status", status_patience))
            throw failure("it does not answer; it may be stopped");
        const std::optional<run::Reply> reply = Socket::connect_to(id).ask(request, {});
        if (!reply || !reply->is_granted) throw failure(reply ? reply->text : "it has ended");
        return reply->text;
    }
    if (kill(pid, 0) != 0)
        throw failure(errno == EPERM ? "it is another user's" : "there is no such process");
    throw failure(
        "it is not one of your programs that use a GPU under cistern run; cistern ps lists those");
}

void suspend(const Arguments &arguments) {
    const std::string reply =
        ask(arguments.operand, "suspend " + std::to_string(arguments.timeout().count()), "suspend");
    size_t digits = 0;
    const size_t bytes = std::stoull(reply, &digits);
    const std::string rest = digits == reply.size() ? "" : ", but not " + reply.substr(digits);
    std::printf("%s is suspended, and has given back %s%s\n", arguments.operand.c_str(),
                bytes_text(bytes).c_str(), rest.c_str());
}

void resume(const Arguments &arguments) {
    ask(arguments.operand, "resume", "resume");
    std::printf("%s is running\n", arguments.operand.c_str());
}

constexpr std::array ps_options{Option{"json", nullptr, "print JSON instead of a table"}};
constexpr std::array suspend_options{
    Option{"timeout", "SECONDS", "how long its GPU work may take to end (default: 30)"}};

}  // namespace

constinit const Command ps_command{"ps",
                                   nullptr,
                                   "List your programs under cistern run, and what each holds",
                                   "A program is listed from its first use of a GPU.",
                                   ps_options,
                                   list};

constinit const Command suspend_command{
    "suspend",
    "PID",
    "Move a program's GPU memory to the host, and hold its GPU work back",
    "The program must use CUDA under cistern run. If it cannot be done, nothing changes.",
    suspend_options,
    suspend};

constinit const Command resume_command{"resume",
                                       "PID",
                                       "Give a suspended program its GPU memory back",
                                       "If the GPU has no room, the program stays suspended.",
                                       {},
                                       resume};

}  // namespace cistern::cli
