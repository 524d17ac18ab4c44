#include "src/platform/process.hpp"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdlib>

namespace cistern::platform {
namespace {

pthread_key_t exit_key;

bool membarrier(int command) {
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

}  // namespace

const char *environment(const char *name) {
    const char *value = secure_getenv(name);
    return value != nullptr && *value != '\0' ? value : nullptr;
}

bool on_fork(void (*prepare)(), void (*parent)(), void (*child)()) {
    return pthread_atfork(prepare, parent, child) == 0;
}

bool on_thread_exit(void (*hook)(void *value)) {
    return pthread_key_create(&exit_key, hook) == 0;
}

bool watch_thread(void *value) {
    return pthread_setspecific(exit_key, value) == 0;
}

size_t processor_count() {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return static_cast<size_t>(CPU_COUNT(&allowed));
    return std::max(1U, std::thread::hardware_concurrency());
}

std::thread start_quiet_thread(const char *name, std::function<void()> body) {
    // A new thread starts with its creator's mask.
    struct Silence {
        Silence() {
            sigset_t all;
            sigfillset(&all);
            pthread_sigmask(SIG_SETMASK, &all, &before);
        }
        ~Silence() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
        sigset_t before{};
    } const silence;
    return std::thread{[name, body = std::move(body)] {
        pthread_setname_np(pthread_self(), name);
        body();
    }};
}

bool enable_fence_threads() {
    return membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

void fence_threads() {
    if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) return;
    // The host has since forbidden the call. No store stays buffered across a timer tick.
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
}

}  // namespace cistern::platform
