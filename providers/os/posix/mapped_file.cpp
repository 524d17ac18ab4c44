#include "providers/os/mapped_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstring>

#include "providers/os/posix/errors.hpp"
#include "src/support/immovable.hpp"
#include "src/support/try.hpp"

namespace cistern::os {
namespace {

constexpr int open_flags = O_RDWR | O_CLOEXEC | O_NOCTTY;
constexpr mode_t owner_only = S_IRUSR | S_IWUSR;

// Over reading a file's size and extending it, or a smaller size could land last. It is on a byte
// that no file has, and apart from the flock of the pool that allocates.
class SizeLock : support::Immovable {
public:
    explicit SizeLock(int descriptor) : descriptor_{descriptor} { set(F_WRLCK); }
    ~SizeLock() { set(F_UNLCK); }

private:
    void set(short type) const {
        struct flock range {};
        range.l_type = type;
        range.l_start = INT64_MAX - 1;
        range.l_len = 1;
        // Where flock is made of such locks, as on NFS, the wait would last as long as the pool.
        for (int tries = 0;
             fcntl(descriptor_, F_OFD_SETLK, &range) != 0 && errno == EAGAIN && tries < 1000;
             ++tries)
            usleep(1000);
    }

    int descriptor_;
};

}  // namespace

void MappedFile::close() {
    if (extents_.base() != nullptr) munmap(extents_.base(), extents_.size());
    // An importer or a child may have the same opening, and would keep the lock.
    flock(descriptor_, LOCK_UN);
    ::close(descriptor_);
}

cistern_status MappedFile::open_chosen() {
    if (!is_shared_memory_) return open_with(name_, open_flags);
    // This is shm_open, which older C libraries keep in librt.
    const char *name = name_ + (*name_ == '/' ? 1 : 0);
    if (*name == '\0' || std::strchr(name, '/') != nullptr || std::strlen(name) > NAME_MAX)
        return services_.fail(CISTERN_INVALID_ARGUMENT,
                              "shm_name takes up to %d bytes, with no / but at its start",
                              NAME_MAX);
    std::array<char, NAME_MAX + 16> path{};
    (void)std::snprintf(path.data(), path.size(), "/dev/shm/%s", name);
    return open_with(path.data(), open_flags | O_NOFOLLOW);
}

// A file that it has made goes again if it cannot be used.
cistern_status MappedFile::open_with(const char *path, int flags) {
    const bool is_new =
        size_ != 0 && (descriptor_ = open(path, flags | O_CREAT | O_EXCL, owner_only)) >= 0;
    if (!is_new) descriptor_ = open(path, flags | (size_ == 0 ? 0 : O_CREAT), owner_only);
    if (!is_open() && errno == EISDIR) descriptor_ = open(path, flags | O_TMPFILE, owner_only);
    const cistern_status status = map(path, size_);
    if (struct stat facts{};
        status != CISTERN_OK && is_new && fstat(descriptor_, &facts) == 0 && facts.st_size == 0)
        unlink(path);
    return status;
}

cistern_status MappedFile::map(const char *name, size_t size) {
    struct stat facts {};
    if (!is_open() && errno == ENOENT && size == 0) return refuse_absent(name);
    if (!is_open()) return refuse("open", name, errno);
    const SizeLock lock{descriptor_};
    if (fstat(descriptor_, &facts) != 0) return refuse("open", name, errno);
    const auto old_size = static_cast<size_t>(facts.st_size);
    CISTERN_TRY(choose_size(name, S_ISREG(facts.st_mode), old_size, size));
    if (is_over_file_limit(size))
        return services_.fail(CISTERN_IO_ERROR,
                              "\"%s\" would pass the limit on files; raise ulimit -f", name);

    void *base = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, 0);
    if (base == MAP_FAILED) return refuse("map", name, errno);
    CISTERN_TRY(extents_.open(base, size));
    if (size <= old_size || ftruncate(descriptor_, static_cast<off_t>(size)) == 0)
        return CISTERN_OK;
    return refuse("extend", name, errno);
}

cistern_status MappedFile::take_part(size_t size, void **ptr) {
    // Two providers would hand out the same bytes. Not earlier, since opening a named pool again
    // makes a second one for a moment.
    if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return refuse_taken();
    void *part = nullptr;
    CISTERN_TRY(extents_.take(size, &part));
    int error = EINTR;
    while (error == EINTR)
        error = posix_fallocate(descriptor_, static_cast<char *>(part) - extents_.base(),
                                static_cast<off_t>(size));
    if (error == 0) {
        *ptr = part;
        return CISTERN_OK;
    }
    extents_.put_back(part, size);
    const bool is_full = error == ENOSPC || error == EDQUOT || error == ENOMEM;
    return services_.fail(is_full ? CISTERN_OUT_OF_MEMORY : CISTERN_IO_ERROR,
                          "its file system gives no room for %s: %s", kit::SizeText{size}.c_str(),
                          ErrorText{error}.c_str());
}

cistern_status MappedFile::refuse(const char *action, const char *name, int error) const {
    return services_.fail(error == ENOMEM ? CISTERN_OUT_OF_MEMORY : CISTERN_IO_ERROR,
                          "cannot %s \"%s\": %s", action, name, ErrorText{error}.c_str());
}

}  // namespace cistern::os
