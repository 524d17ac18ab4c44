// The checkpoint format, which docs/reference/formats.md describes. All of it throws Error.
#pragma once

#include "src/migration/blocks.hpp"
#include "src/migration/images/stored_image.hpp"

namespace cistern::migration {

// It refuses blocks that could not be loaded again, before it touches the disk.
void write_checkpoint(const std::string &path, cistern_memory_kind kind, const NamedBlocks &blocks,
                      const CopyWorkers &workers);

// One whose header and index have been verified.
class Checkpoint {
public:
    explicit Checkpoint(const std::string &path);

    [[nodiscard]] const cistern_checkpoint_info &info() const { return info_; }
    [[nodiscard]] const NamedBlocks &blocks() const { return blocks_; }
    [[nodiscard]] const StoredImage &image() const { return image_; }

private:
    platform::Descriptor file_;
    StoredImage image_;
    cistern_checkpoint_info info_{};
    NamedBlocks blocks_;
};

}  // namespace cistern::migration
