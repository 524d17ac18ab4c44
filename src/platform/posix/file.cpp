#include "src/platform/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "src/platform/identity.hpp"
#include "src/platform/posix/file_limit.hpp"

namespace cistern::platform {
namespace {

template <typename Byte, typename Transfer>
int transfer_all(const Descriptor &file, uint64_t offset, Byte *bytes, size_t size,
                 Transfer transfer) {
    for (size_t done = 0; done < size;) {
        const ssize_t step =
            transfer(file.get(), bytes + done, size - done, static_cast<off_t>(offset + done));
        if (step == 0) return ENODATA;
        if (step < 0 && errno != EINTR) return errno;
        if (step > 0) done += static_cast<size_t>(step);
    }
    return 0;
}

std::string link_to(const Descriptor &file) {
    return "/proc/self/fd/" + std::to_string(file.get());
}

}  // namespace

int open_to_read(const std::string &path, Descriptor &file, uint64_t &size) {
    file = Descriptor{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    struct stat facts {};
    if (!file || fstat(file.get(), &facts) != 0) return errno;
    size = static_cast<uint64_t>(facts.st_size);
    return S_ISREG(facts.st_mode) ? 0 : EINVAL;
}

int read_at(const Descriptor &file, uint64_t offset, void *bytes, size_t size) {
    return transfer_all(file, offset, static_cast<char *>(bytes), size, pread);
}

int write_at(const Descriptor &file, uint64_t offset, const void *bytes, size_t size) {
    return transfer_all(file, offset, static_cast<const char *>(bytes), size, pwrite);
}

int flush(const Descriptor &file) {
    return fsync(file.get()) == 0 ? 0 : errno;
}

Draft::~Draft() {
    if (!temporary_.empty()) unlink(temporary_.c_str());
}

// claim(name) is false, with errno set, if it cannot give the file that name.
template <typename Claim>
int Draft::take_name(Claim claim) {
    uint64_t number = 0;
    if (const int error = fill_randomly(&number, sizeof number); error != 0) return error;
    std::string name = folder_ + "/.cistern-" + std::to_string(number);
    if (!claim(name.c_str())) return errno;
    temporary_ = std::move(name);
    return 0;
}

int Draft::create(const std::string &folder, uint64_t size, unsigned mode) {
    if (passes_file_limit(size)) return EFBIG;
    folder_ = folder;
    file_ = Descriptor{open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, mode)};
    if (file_ && access(link_to(file_).c_str(), F_OK) == 0) return 0;
    file_.reset();
    return take_name([&](const char *name) {
        file_ = Descriptor{open(name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode)};
        return static_cast<bool>(file_);
    });
}

int Draft::create_in(const std::string &folder, uint64_t size) {
    const int error = create(folder, size, S_IRUSR | S_IWUSR);
    if (!temporary_.empty()) unlink(std::exchange(temporary_, {}).c_str());
    return error;
}

int Draft::create_for(const std::string &path, uint64_t size) {
    std::array<char, PATH_MAX> real{};
    path_ = realpath(path.c_str(), real.data()) != nullptr ? real.data() : path;
    struct stat old {};
    const bool replaces = stat(path_.c_str(), &old) == 0;
    if (!replaces && (errno != ENOENT || path_.empty() || path_.back() == '/')) return errno;
    if (replaces && !S_ISREG(old.st_mode)) return EINVAL;
    const size_t slash = path_.rfind('/');
    const int error =
        create(slash == std::string::npos ? "." : path_.substr(0, slash + 1), size, 0666);
    if (error == 0 && replaces) fchmod(file_.get(), old.st_mode & 0777);
    return error;
}

int Draft::publish() {
    if (const int error = flush(file_); error != 0) return error;
    // Only a rename can replace a file, so an unnamed one needs a name first.
    if (temporary_.empty()) {
        const std::string link = link_to(file_);
        const int error = take_name([&](const char *name) {
            return linkat(AT_FDCWD, link.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
        });
        if (error != 0) return error;
    }
    if (std::rename(temporary_.c_str(), path_.c_str()) != 0) return errno;
    temporary_.clear();
    // The old file has gone, so a failure here is no longer one to report.
    if (const Descriptor folder{open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)})
        fsync(folder.get());
    return 0;
}

}  // namespace cistern::platform
