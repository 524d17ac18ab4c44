// Where a suspended pool's contents are. All but drop_cached throw Error.
#pragma once

#include "src/migration/blocks.hpp"
#include "src/migration/images/host_image.hpp"
#include "src/migration/images/stored_image.hpp"

namespace cistern::migration {

// Only the thread that has the pool's operation uses it, but for drop_cached.
class Backup final : public core::Extension {
public:
    static inline constinit core::ExtensionType type{};

    void store_on_host(Blocks blocks, const CopyWorkers &workers, bool keeps_memory);
    void store_in_folder(Blocks blocks, const std::string &folder, const CopyWorkers &workers);

    [[nodiscard]] size_t stored_bytes() const { return blocks_.bytes(); }

    // Puts back what it has of the blocks that are still live. It keeps all that it has.
    void restore(const Blocks &live, const CopyWorkers &workers,
                 const HostImage::Prepare &prepare) const;

    // The contents are no longer needed. Host memory may be kept to serve again.
    void finish(bool keeps_memory, size_t threads);

    bool drop_cached() override;

private:
    struct File {
        File(const std::string &folder, size_t size) : image{draft.file(), folder, 0, size} {}

        platform::Draft draft;
        StoredImage image;
    };

    std::unique_ptr<HostImage> take_spare();

    Blocks blocks_;
    std::unique_ptr<HostImage> on_host_;
    std::unique_ptr<File> in_file_;
    std::unique_ptr<HostImage> spare_;  // guarded by locks::tables
};

}  // namespace cistern::migration
