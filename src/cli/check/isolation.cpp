#include "src/cli/check/isolation.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <thread>
#include <utility>

#include "src/cli/errors.hpp"

namespace cistern::cli {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr size_t longest_message_bytes = 4096;
constexpr int patience_milliseconds = 20;

[[noreturn]] void cannot_start() {
    throw Failure(std::string{"cannot start a process for the checks: "} + std::strerror(errno));
}

std::string account_of(int status) {
    if (WIFSIGNALED(status)) {
        return formatted("it crashed with signal %d (%s)", WTERMSIG(status),
                         strsignal(WTERMSIG(status)));
    }
    return formatted("it ended the process with exit code %d", WEXITSTATUS(status));
}

}  // namespace

Isolation::Isolation(std::function<Verdict(size_t)> perform, std::chrono::seconds time_limit)
    : perform_{std::move(perform)}, time_limit_{time_limit} {
    // A caller that ignores the signal would pass that on, and no exit status could be read.
    std::signal(SIGCHLD, SIG_DFL);
}

Verdict Isolation::run(size_t check) {
    if (child_ == 0) start();
    // If the child is gone, await tells why.
    send(socket_, &check, sizeof check, MSG_NOSIGNAL);
    Verdict verdict = await();
    if (verdict.result == Result::failed) stop();
    return verdict;
}

void Isolation::start() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) cannot_start();
    socket_ = ends[0];
    std::fflush(nullptr);
    const pid_t parent = getpid();
    const pid_t child = fork();
    if (child == 0) {
        close(ends[0]);
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() != parent) _exit(0);
        serve(ends[1]);
    }
    close(ends[1]);
    if (child < 0) cannot_start();
    child_ = child;
}

void Isolation::stop() {
    if (child_ != 0) {
        kill(child_, SIGKILL);
        // A process that is stuck in a driver may never die.
        const auto deadline = Clock::now() + 5s;
        while (waitpid(child_, nullptr, WNOHANG) == 0 && Clock::now() < deadline) {
            std::this_thread::sleep_for(1ms);
        }
        child_ = 0;
    }
    if (socket_ >= 0) close(std::exchange(socket_, -1));
}

void Isolation::serve(int socket) const {
    // What a plugin prints must not end up in the report.
    dup2(STDERR_FILENO, STDOUT_FILENO);
    for (;;) {
        size_t check = 0;
        const ssize_t length = recv(socket, &check, sizeof check, 0);
        if (length < 0 && errno == EINTR) continue;
        if (length != sizeof check) _exit(0);
        Verdict verdict;
        try {
            verdict = perform_(check);
        } catch (const Verdict &thrown) {
            verdict = thrown;
        } catch (const std::exception &error) {
            verdict = {Result::failed, error.what()};
        } catch (...) {
            verdict = {Result::failed, "it threw an exception"};
        }
        std::fflush(stdout);
        const std::string message = static_cast<char>(verdict.result) + verdict.detail;
        send(socket, message.data(), std::min(message.size(), longest_message_bytes), MSG_NOSIGNAL);
    }
}

// The socket alone does not tell of the child's end: its own children may hold it open.
Verdict Isolation::await() {
    const auto deadline = Clock::now() + time_limit_;
    pollfd watched{socket_, POLLIN, 0};
    while (Clock::now() < deadline) {
        if (poll(&watched, 1, patience_milliseconds) > 0) {
            std::array<char, longest_message_bytes> message{};
            const ssize_t length = recv(socket_, message.data(), message.size(), 0);
            if (length > 0) {
                return {static_cast<Result>(message[0]),
                        {message.begin() + 1, message.begin() + length}};
            }
            watched.fd = -1;
        }
        if (int status = 0; waitpid(child_, &status, WNOHANG) == child_) {
            child_ = 0;
            return {Result::failed, account_of(status)};
        }
    }
    return {Result::failed,
            "it did not finish in " + std::to_string(time_limit_.count()) + " s, and was stopped"};
}

}  // namespace cistern::cli
