#include "src/platform/shared_memory.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>

#include "src/platform/posix/file_limit.hpp"

namespace cistern::platform {
namespace {

constexpr int seal_future_writes = 0x10;  // from Linux 5.1

int map_file(const Descriptor &file, size_t size, int access, void *&base) {
    void *mapped = mmap(nullptr, size, access, MAP_SHARED, file.get(), 0);
    if (mapped == MAP_FAILED) return errno;
    base = mapped;
    return 0;
}

}  // namespace

int create_shared_memory(const char *name, size_t size, Descriptor &file, void *&base) {
    if (passes_file_limit(size)) return EFBIG;
    file = Descriptor{memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING)};
    if (!file || ftruncate(file.get(), static_cast<off_t>(size)) != 0 ||
        fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0)
        return errno;
    const int error = map_file(file, size, PROT_READ | PROT_WRITE, base);
    fcntl(file.get(), F_ADD_SEALS, seal_future_writes);
    return error;
}

int view_shared_memory(const Descriptor &file, size_t size, void *&base) {
    const int seals = fcntl(file.get(), F_GET_SEALS);
    struct stat facts {};
    if (seals < 0 || fstat(file.get(), &facts) != 0) return errno;
    if ((seals & F_SEAL_SHRINK) == 0 || static_cast<size_t>(facts.st_size) < size) return EBADMSG;
    return map_file(file, size, PROT_READ, base);
}

int set_inheritable(void *base, size_t size, bool is_inheritable) {
    return madvise(base, size, is_inheritable ? MADV_DOFORK : MADV_DONTFORK) == 0 ? 0 : errno;
}

// Where the kernel has no robust mutexes, a plain one still tells of letting go.
void Lifeline::hold() {
    static_assert(sizeof(pthread_mutex_t) <= sizeof mutex_);
    auto *mutex = reinterpret_cast<pthread_mutex_t *>(mutex_.data());
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    if (pthread_mutex_init(mutex, &attributes) != 0) pthread_mutex_init(mutex, nullptr);
    pthread_mutexattr_destroy(&attributes);
    pthread_mutex_lock(mutex);

    // Each C library puts the kernel's word elsewhere, but it is the first with the owner's id.
    const auto thread = static_cast<uint32_t>(syscall(SYS_gettid));
    word_ = static_cast<uint32_t>(std::ranges::find(mutex_, thread) - mutex_.begin());
    held_value_ = mutex_[word_ % mutex_.size()];
}

void Lifeline::let_go() {
    auto *mutex = reinterpret_cast<pthread_mutex_t *>(mutex_.data());
    pthread_mutex_unlock(mutex);
    pthread_mutex_destroy(mutex);
}

}  // namespace cistern::platform
