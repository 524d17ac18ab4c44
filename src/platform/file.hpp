// Files that are read and written at offsets, from any thread. An int result is 0 or an errno.
#pragma once

#include <cstdint>
#include <string>

#include "src/platform/descriptor.hpp"
#include "src/support/immovable.hpp"

namespace cistern::platform {

// EINVAL for anything but a regular file.
int open_to_read(const std::string &path, Descriptor &file, uint64_t &size);

// ENODATA if the file ends first.
int read_at(const Descriptor &file, uint64_t offset, void *bytes, size_t size);
int write_at(const Descriptor &file, uint64_t offset, const void *bytes, size_t size);
int flush(const Descriptor &file);

// A new file that is to reach some size. Until it is published it leaves nothing behind: where the
// file system allows, not even if the process is killed.
class Draft : support::Immovable {
public:
    ~Draft();

    // One that is never published, and that only this user can read; on Windows, whoever the
    // folder's permissions let.
    int create_in(const std::string &folder, uint64_t size);
    // EINVAL if something other than a regular file is at path. A link there is followed.
    int create_for(const std::string &path, uint64_t size);

    // Puts it at its path in one step, once it is on disk.
    int publish();

    [[nodiscard]] const Descriptor &file() const { return file_; }

private:
    int create(const std::string &folder, uint64_t size, unsigned mode);
    template <typename Claim>
    int take_name(Claim claim);

    Descriptor file_;
    std::string folder_;
    std::string path_;
    std::string temporary_;  // its name for now, if it has one
};

}  // namespace cistern::platform
