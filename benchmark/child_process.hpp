// Runs work in a process of its own, so that no allocator inherits another's state.
#pragma once

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <optional>
#include <system_error>
#include <type_traits>

namespace cistern::benchmark {

// What work returned; or nothing, after a message that starts with label. The caller must not have
// started the GPU's driver, which does not survive a fork.
template <typename Work, typename Result = std::invoke_result_t<Work>>
std::optional<Result> in_child_process(const std::string &label, Work work) {
    static_assert(std::is_trivially_copyable_v<Result>);
    void *shared =
        mmap(nullptr, sizeof(Result), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
    const auto unmap = [](Result *place) { munmap(place, sizeof(Result)); };
    const std::unique_ptr<Result, decltype(unmap)> result{new (shared) Result{}, unmap};

    std::fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) {
        try {
            *result = work();
        } catch (const std::exception &error) {
            std::fprintf(stderr, "%s: %s\n", label.c_str(), error.what());
            _exit(1);
        }
        std::fflush(nullptr);
        _exit(0);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0) {
        throw std::system_error(errno, std::generic_category(), "cannot run a child process");
    }
    if (WIFSIGNALED(status)) {
        std::fprintf(stderr, "%s: %s\n", label.c_str(), strsignal(WTERMSIG(status)));
    }
    return status == 0 ? std::optional{*result} : std::nullopt;
}

}  // namespace cistern::benchmark
