#include "src/cli/check/child.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <thread>

#include "src/cli/check/trial.hpp"
#include "src/cli/errors.hpp"

namespace cistern::cli {
namespace {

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

[[noreturn]] void serve(int socket, const std::function<Answer(const Question &)> &answer) {
    // What a plugin prints must not end up in the report.
    dup2(STDERR_FILENO, STDOUT_FILENO);
    for (;;) {
        Question question{};
        const ssize_t length = recv(socket, &question, sizeof question, 0);
        if (length < 0 && errno == EINTR) continue;
        if (length != sizeof question) _exit(0);
        const Answer given = answer(question);
        send(socket, &given, sizeof given, MSG_NOSIGNAL);
    }
}

class ForkedChild final : public Child {
public:
    ForkedChild(pid_t process, int socket)
        : process_{process}, socket_{socket}, watched_{socket, POLLIN, 0} {}
    ForkedChild(const ForkedChild &) = delete;
    ForkedChild &operator=(const ForkedChild &) = delete;

    ~ForkedChild() override {
        if (process_ != 0) {
            kill(process_, SIGKILL);
            // A process that is stuck in a driver may never die.
            const auto deadline = Clock::now() + 5s;
            while (waitpid(process_, nullptr, WNOHANG) == 0 && Clock::now() < deadline) {
                std::this_thread::sleep_for(1ms);
            }
        }
        close(socket_);
    }

    void ask(const Question &question) override {
        send(socket_, &question, sizeof question, MSG_NOSIGNAL);
    }

    // The socket alone does not tell of the child's end: its own children may hold it open.
    std::optional<Verdict> poll() override {
        if (::poll(&watched_, 1, patience_milliseconds) > 0) {
            Answer answer{};
            if (recv(socket_, &answer, sizeof answer, 0) == sizeof answer) return answer.verdict();
            watched_.fd = -1;
        }
        int status = 0;
        if (waitpid(process_, &status, WNOHANG) != process_) return std::nullopt;
        process_ = 0;
        return Verdict{Result::failed, account_of(status)};
    }

private:
    pid_t process_;
    int socket_;
    pollfd watched_;
};

}  // namespace

std::unique_ptr<Child> Child::start(const std::function<Answer(const Question &)> &answer) {
    // A caller that ignores the signal would pass that on, and no exit status could be read.
    std::signal(SIGCHLD, SIG_DFL);
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) cannot_start();
    std::fflush(nullptr);
    const pid_t parent = getpid();
    const pid_t child = fork();
    if (child == 0) {
        close(ends[0]);
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() != parent) _exit(0);
        serve(ends[1], answer);
    }
    close(ends[1]);
    if (child < 0) cannot_start();
    return std::make_unique<ForkedChild>(child, ends[0]);
}

}  // namespace cistern::cli
