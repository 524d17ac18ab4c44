// An image in a file, with a checksum for each slice. All of it throws Error.
#pragma once

#include <string>

#include "src/migration/copy_workers.hpp"
#include "src/platform/file.hpp"

namespace cistern::migration {

// Throws for an errno. what follows "cannot".
void check_file(int error, const char *what, const std::string &path);

struct StoredImage {
    const platform::Descriptor &file;
    std::string path;  // for messages
    uint64_t start;
    size_t size;
    std::vector<uint64_t> checksums{};

    void write(const CopyWorkers &workers, const Layout &layout);
    // With no layout it only verifies. With one, it passes over slices that have no place in it.
    void read(const CopyWorkers &workers, const Layout *layout) const;
};

}  // namespace cistern::migration
