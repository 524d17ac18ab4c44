#include "src/platform/journal.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>

#include "src/platform/descriptor.hpp"
#include "src/platform/posix/file_limit.hpp"
#include "src/support/immovable.hpp"

namespace cistern::platform {
namespace {

// An allocation is no place for a thread to be cancelled in, and a write is.
class NoCancellation : support::Immovable {
public:
    NoCancellation() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
    ~NoCancellation() { pthread_setcancelstate(before_, &before_); }

private:
    int before_ = PTHREAD_CANCEL_ENABLE;
};

}  // namespace

int Journal::open(const char *path, std::string_view first) {
    const NoCancellation scope;
    const Descriptor file{::open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666)};
    if (!file) return errno;
    // Some network file systems have no locks, and then the size alone decides.
    if (flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return EEXIST;
    struct stat facts {};
    if (fstat(file.get(), &facts) != 0) return errno;
    if (!S_ISREG(facts.st_mode)) return EINVAL;
    if (facts.st_size != 0) return EEXIST;
    // Shells take the lowest numbers for redirections, whoever has them.
    constexpr int least_number = 200;
    file_ = fcntl(file.get(), F_DUPFD_CLOEXEC, least_number);
    if (file_ < 0) file_ = fcntl(file.get(), F_DUPFD_CLOEXEC, 3);
    if (file_ < 0) return errno;
    identity_ = facts.st_ino;
    return append(first);
}

int Journal::append(std::string_view record) {
    const NoCancellation scope;
    const auto file = static_cast<int>(file_);
    // A daemon closes every descriptor, and the number may then be one of its own files'.
    if (struct stat facts{}; fstat(file, &facts) != 0 || facts.st_ino != identity_) return EBADF;
    if (passes_file_limit(size_ + record.size())) return EFBIG;
    for (size_t done = 0; done < record.size();) {
        const ssize_t step = pwrite(file, record.data() + done, record.size() - done,
                                    static_cast<off_t>(size_ + done));
        if (step > 0) {
            done += static_cast<size_t>(step);
        } else if (const int error = step == 0 ? ENOSPC : errno; error != EINTR) {
            return ftruncate(file, static_cast<off_t>(size_)) == 0 ? error : errno;
        }
    }
    size_ += record.size();
    return 0;
}

uint64_t process_number() {
    return static_cast<uint64_t>(getpid());
}

}  // namespace cistern::platform
