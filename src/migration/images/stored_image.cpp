#include "src/migration/images/stored_image.hpp"

#include <cerrno>
#include <system_error>

#include "src/core/base/error.hpp"
#include "src/migration/images/checksum.hpp"
#include "src/platform/checker.hpp"

namespace cistern::migration {

void check_file(int error, const char *what, const std::string &path) {
    if (error == 0) return;
    std::string cause = std::generic_category().message(error);
    if (error == EINVAL) cause = "it is not a regular file";
    if (error == ENODATA) cause = "it has been cut short";
    if (error == EFBIG) cause += "; check ulimit -f";
    throw core::Error{CISTERN_IO_ERROR,
                      std::string{"cannot "} + what + " \"" + path + "\": " + cause};
}

void StoredImage::write(const CopyWorkers &workers, const Layout &layout) {
    checksums.resize(slice_count(size));
    workers.run(size, [&](Worker &worker, size_t offset, size_t bytes) {
        worker.gather(layout, offset, bytes, worker.buffer());
        // A block need not have been written whole.
        platform::checker::allow(worker.buffer(), bytes);
        checksums[offset / slice_bytes] = checksum_of(worker.buffer(), bytes);
        check_file(platform::write_at(file, start + offset, worker.buffer(), bytes), "write", path);
    });
}

void StoredImage::read(const CopyWorkers &workers, const Layout *layout) const {
    workers.run(size, [&](Worker &worker, size_t offset, size_t bytes) {
        if (layout != nullptr && !layout->has_any(offset, bytes)) return;
        check_file(platform::read_at(file, start + offset, worker.buffer(), bytes), "read", path);
        if (checksum_of(worker.buffer(), bytes) != checksums[offset / slice_bytes]) {
            throw core::Error{CISTERN_IO_ERROR, "\"" + path + "\" is corrupt: the " +
                                                    std::to_string(bytes) + " bytes at " +
                                                    std::to_string(start + offset) +
                                                    " do not match their checksum"};
        }
        if (layout != nullptr) worker.send_buffer(*layout, offset, bytes);
    });
}

}  // namespace cistern::migration
