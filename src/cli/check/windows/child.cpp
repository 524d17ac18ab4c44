// The child is a new run of the same command line. When it comes to start a child of its own, it
// finds the variable that names its parent's pipes, and serves instead.
#include "src/cli/check/child.hpp"

#include <windows.h>

#include <cstdlib>
#include <sstream>

#include "src/cli/errors.hpp"

namespace cistern::cli {
namespace {

constexpr const char *pipes_variable = "CISTERN_CHECK_PIPES";

struct Closer {
    void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, Closer>;

void must_start(bool succeeded) {
    if (!succeeded)
        throw Failure(
            formatted("cannot start a process for the checks: error %lu", GetLastError()));
}

struct Pipe {
    Pipe() {
        HANDLE out = nullptr;
        HANDLE in = nullptr;
        must_start(CreatePipe(&out, &in, nullptr, 2 * sizeof(Answer)));
        reader.reset(out);
        writer.reset(in);
    }

    Handle reader;
    Handle writer;
};

template <typename Message>
bool receive(HANDLE pipe, Message &message) {
    DWORD length = 0;
    return ReadFile(pipe, &message, sizeof message, &length, nullptr) && length == sizeof message;
}

template <typename Message>
void post(HANDLE pipe, const Message &message) {
    DWORD length = 0;
    WriteFile(pipe, &message, sizeof message, &length, nullptr);
}

// Its number, for the next child.
std::string bequeath(const Handle &handle) {
    must_start(SetHandleInformation(handle.get(), HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT));
    return std::to_string(reinterpret_cast<uintptr_t>(handle.get()));
}

[[noreturn]] void serve(const char *pipes, const std::function<Answer(const Question &)> &answer) {
    uintptr_t questions = 0;
    uintptr_t answers = 0;
    std::istringstream{pipes} >> questions >> answers;
    // A crash must end the process at once, with no dialog or debugger.
    SetUnhandledExceptionFilter(
        [](EXCEPTION_POINTERS *) -> LONG { return EXCEPTION_EXECUTE_HANDLER; });
    for (Question question{}; receive(reinterpret_cast<HANDLE>(questions), question);)
        post(reinterpret_cast<HANDLE>(answers), answer(question));
    std::_Exit(0);
}

class SpawnedChild final : public Child {
public:
    SpawnedChild() : job_{CreateJobObjectW(nullptr, nullptr)} {
        JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        SetInformationJobObject(job_.get(), JobObjectExtendedLimitInformation, &limits,
                                sizeof limits);
        const std::string pipes = bequeath(questions_.reader) + " " + bequeath(answers_.writer);
        must_start(SetEnvironmentVariableA(pipes_variable, pipes.c_str()));
        spawn();
        // So it ends with this process, even if it hangs.
        AssignProcessToJobObject(job_.get(), process_.get());
        questions_.reader.reset();
        answers_.writer.reset();
    }

    ~SpawnedChild() override {
        TerminateProcess(process_.get(), 1);
        // A process that is stuck in a driver may never die.
        WaitForSingleObject(process_.get(), 5000);
    }

    void ask(const Question &question) override { post(questions_.writer.get(), question); }

    std::optional<Verdict> poll() override {
        const bool has_ended = WaitForSingleObject(process_.get(), 5) == WAIT_OBJECT_0;
        DWORD ready_bytes = 0;
        PeekNamedPipe(answers_.reader.get(), nullptr, 0, nullptr, &ready_bytes, nullptr);
        if (Answer answer{}; ready_bytes >= sizeof answer && receive(answers_.reader.get(), answer))
            return answer.verdict();
        DWORD code = 0;
        if (!has_ended || !GetExitCodeProcess(process_.get(), &code)) return std::nullopt;
        return Verdict{Result::failed,
                       (code & ERROR_SEVERITY_WARNING) != 0
                           ? formatted("it crashed with exception 0x%lx", code)
                           : formatted("it ended the process with exit code %lu", code)};
    }

private:
    void spawn() {
        std::wstring program(UNICODE_STRING_MAX_CHARS, L'\0');
        GetModuleFileNameW(nullptr, program.data(), UNICODE_STRING_MAX_CHARS);
        std::wstring command_line = GetCommandLineW();
        STARTUPINFOW setup{};
        setup.cb = sizeof setup;
        // What a plugin prints must not end up in the report.
        setup.dwFlags = STARTF_USESTDHANDLES;
        setup.hStdOutput = setup.hStdError = GetStdHandle(STD_ERROR_HANDLE);
        PROCESS_INFORMATION started{};
        must_start(CreateProcessW(program.c_str(), command_line.data(), nullptr, nullptr, TRUE, 0,
                                  nullptr, nullptr, &setup, &started));
        CloseHandle(started.hThread);
        process_.reset(started.hProcess);
    }

    Pipe questions_;
    Pipe answers_;
    Handle job_;
    Handle process_;
};

}  // namespace

std::unique_ptr<Child> Child::start(const std::function<Answer(const Question &)> &answer) {
    // The C run-time has the variables that the process started with.
    if (const char *pipes = std::getenv(pipes_variable)) serve(pipes, answer);
    return std::make_unique<SpawnedChild>();
}

}  // namespace cistern::cli
