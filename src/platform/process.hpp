// Threads, forks and the environment.
#pragma once

#include <pthread.h>

#include <cstdint>
#include <functional>
#include <thread>

namespace cistern::platform {

// Null if the variable is unset or empty, or the program runs with raised privileges.
const char *environment(const char *name);

// Calls start once per process. Other callers wait for it.
inline void run_once(void (*start)()) {
    static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
}

bool on_fork(void (*prepare)(), void (*parent)(), void (*child)());

// After on_thread_exit, a thread that calls watch_thread has hook(value) called when it exits.
bool on_thread_exit(void (*hook)(void *value));
bool watch_thread(void *value);

// Those that this thread may run on; at least 1.
size_t processor_count();

// A thread that takes none of the program's signals. Throws std::system_error.
std::thread start_quiet_thread(const char *name, std::function<void()> body);

// fence_threads is a full memory fence on every running thread, once enabling it has succeeded.
bool enable_fence_threads();
void fence_threads();

}  // namespace cistern::platform
