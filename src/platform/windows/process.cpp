#include "src/platform/process.hpp"

#include <algorithm>
#include <atomic>
#include <bit>

#include "src/platform/windows/win32.hpp"

extern "C" BOOLEAN NTAPI RtlDllShutdownInProgress();

namespace cistern::platform {
namespace {

// Each value that a variable has had, converted once and kept for good.
struct Value {
    std::string text;
    const Value *next;
};

constinit std::atomic<const Value *> values{nullptr};

// Whichever of two hooks comes first does the work. That of the key runs under the loader's lock,
// where no driver should be called, unless this copy of the thread library made the thread. That of
// the fiber slot runs outside the lock, but also when a fiber is deleted, and at the process's
// exit.
pthread_key_t exit_key;
DWORD exit_slot = FLS_OUT_OF_INDEXES;
void (*exit_hook)(void *value) = nullptr;

void at_key_exit(void *value) {
    // MinGW calls it for a value that has been cleared, too.
    if (value == nullptr) return;
    FlsSetValue(exit_slot, nullptr);
    exit_hook(value);
}

void WINAPI at_fiber_exit(void *value) {
    if (RtlDllShutdownInProgress() || IsThreadAFiber() || value != pthread_getspecific(exit_key))
        return;
    pthread_setspecific(exit_key, nullptr);
    exit_hook(value);
}

}  // namespace

// Not getenv, which has the local code page, and each C run-time's own copy of the variables.
const char *environment(const char *name) try {
    const std::wstring wide_name = widen(name);
    std::string text = narrow(filled_by([&](wchar_t *buffer, DWORD size) {
        return GetEnvironmentVariableW(wide_name.c_str(), buffer, size);
    }));
    if (text.empty()) return nullptr;
    for (const Value *known = values; known != nullptr; known = known->next) {
        if (known->text == text) return known->text.c_str();
    }
    auto *value = new Value{std::move(text), values};
    while (!values.compare_exchange_weak(value->next, value)) {
    }
    return value->text.c_str();
} catch (const std::bad_alloc &) {
    return nullptr;
}

// There is no fork, so the hooks are never due.
bool on_fork(void (*)(), void (*)(), void (*)()) {
    return true;
}

bool on_thread_exit(void (*hook)(void *value)) {
    exit_hook = hook;
    exit_slot = FlsAlloc(at_fiber_exit);
    return exit_slot != FLS_OUT_OF_INDEXES && pthread_key_create(&exit_key, at_key_exit) == 0;
}

bool watch_thread(void *value) {
    if (pthread_setspecific(exit_key, value) != 0) return false;
    if (!IsThreadAFiber()) FlsSetValue(exit_slot, value);
    return true;
}

size_t processor_count() {
    DWORD_PTR allowed = 0;
    DWORD_PTR all = 0;
    if (GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) && allowed != 0)
        return static_cast<size_t>(std::popcount(allowed));
    return std::max(1U, std::thread::hardware_concurrency());
}

// Windows gives the console's signals a thread of their own.
std::thread start_quiet_thread(const char *, std::function<void()> body) {
    return std::thread{std::move(body)};
}

bool enable_fence_threads() {
    return true;
}

void fence_threads() {
    FlushProcessWriteBuffers();
}

}  // namespace cistern::platform
