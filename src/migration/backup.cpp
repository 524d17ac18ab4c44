#include "src/migration/backup.hpp"

namespace cistern::migration {

void Backup::store_on_host(Blocks blocks, const CopyWorkers &workers) {
    auto image = take_spare();
    if (image == nullptr) image = std::make_unique<HostImage>();
    image->write(workers, layout_of(blocks), image_bytes(blocks));
    on_host_ = std::move(image);
    blocks_ = std::move(blocks);
}

void Backup::store_in_folder(Blocks blocks, const std::string &folder, const CopyWorkers &workers) {
    auto file = std::make_unique<File>(folder, image_bytes(blocks));
    check_file(file->draft.create_in(folder, file->image.size), "create a file in", folder);
    file->image.write(workers, layout_of(blocks));
    // A full disk may show only now.
    check_file(platform::flush(file->draft.file()), "write", folder);
    in_file_ = std::move(file);
    blocks_ = std::move(blocks);
}

void Backup::restore(const Blocks &live, const CopyWorkers &workers,
                     const HostImage::Prepare &prepare) const {
    Blocks wanted;
    // What a debugged pool keeps for a graph has the guards around the block too.
    auto around = live.begin();
    for (const Block &block : blocks_) {
        const auto *base = static_cast<const char *>(block.record.base);
        while (around != live.end() &&
               static_cast<const char *>(around->record.base) + around->record.size <= base)
            ++around;
        if (around != live.end() && around->record.base <= base) wanted.push_back(block);
    }
    const Layout layout = layout_of(wanted);
    if (on_host_ != nullptr) on_host_->read(workers, layout, prepare);
    prepare(UINTPTR_MAX);
    if (in_file_ != nullptr) in_file_->image.read(workers, &layout);
}

void Backup::finish(bool keeps_memory) {
    blocks_ = {};
    in_file_.reset();
    auto image = std::move(on_host_);
    if (!keeps_memory || image == nullptr) return;
    const std::lock_guard lock{core::locks::tables};
    std::swap(spare_, image);
}

bool Backup::drop_cached() {
    return take_spare() != nullptr;
}

std::unique_ptr<HostImage> Backup::take_spare() {
    const std::lock_guard lock{core::locks::tables};
    return std::move(spare_);
}

}  // namespace cistern::migration
