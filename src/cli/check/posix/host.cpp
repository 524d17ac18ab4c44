// What the checks ask of the operating system.
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "src/cli/check/checks.hpp"

namespace cistern::cli {

const bool has_fork = true;

void check_fork(Trial &trial) {
    const cistern_provider_info info = trial.info();
    if (info.kind != CISTERN_MEMORY_HOST || (info.flags & CISTERN_PROVIDER_SHARED_MAPPING) != 0) {
        skip("only private host memory can be allocated in a forked child");
    }
    const auto cycle = [&] {
        return std::ranges::all_of(trial.two_sizes(), [&](size_t size) {
            void *block = nullptr;
            const cistern_status status = cistern_alloc(trial.pool(), size, 0, &block);
            return status == CISTERN_OK ? cistern_free(block) == CISTERN_OK
                                        : status == CISTERN_OUT_OF_MEMORY;
        });
    };
    beside(cycle, 0us, [&] {
        for (size_t round = 0; round < 20; ++round) {
            const pid_t child = fork();
            if (child == 0) {
                constexpr unsigned patience_seconds = 5;
                std::signal(SIGALRM, SIG_DFL);
                alarm(patience_seconds);
                // In _exit, ThreadSanitizer would wait a second for the thread that the child lost.
                syscall(SYS_exit_group, cycle() ? 0 : 1);
            }
            int status = 0;
            if (child < 0 || waitpid(child, &status, 0) != child) skip("the system refused a fork");
            expect(!WIFSIGNALED(status) || WTERMSIG(status) != SIGALRM,
                   "a child that was forked while another thread allocated hangs; a pool with a "
                   "lock needs the quiesce group");
            expect(status == 0, "a forked child cannot allocate and free");
        }
    });
}

size_t host_page_bytes() {
    return static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

std::optional<int64_t> resident_bytes() {
    int64_t mapped_pages = 0;
    int64_t resident_pages = 0;
    if (!(std::ifstream{"/proc/self/statm"} >> mapped_pages >> resident_pages)) return {};
    return resident_pages * sysconf(_SC_PAGESIZE);
}

}  // namespace cistern::cli
