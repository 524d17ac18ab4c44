#include "src/migration/backup.hpp"

namespace cistern::migration {

void Backup::store_on_host(Blocks blocks, const CopyWorkers &workers, bool keeps_memory) {
    auto image = take_spare();
    if (image == nullptr) image = std::make_unique<HostImage>();
    image->write(workers, layout_of(blocks), blocks.bytes(), keeps_memory);
    on_host_ = std::move(image);
    blocks_ = std::move(blocks);
}

void Backup::store_in_folder(Blocks blocks, const std::string &folder, const CopyWorkers &workers) {
    auto file = std::make_unique<File>(folder, blocks.bytes());
    check_file(file->draft.create_in(folder, file->image.size), "create a file in", folder);
    file->image.write(workers, layout_of(blocks));
    // A full disk may show only now.
    check_file(platform::flush(file->draft.file()), "write", folder);
    in_file_ = std::move(file);
    blocks_ = std::move(blocks);
}

void Backup::restore(const Blocks &live, const CopyWorkers &workers,
                     const HostImage::Prepare &prepare) const {
    std::vector<void *> places;
    places.reserve(blocks_.size());
    // What a debugged pool keeps for a graph has the guards around the block too.
    size_t around = 0;
    for (const cistern_block_record block : blocks_) {
        while (around != live.size() &&
               static_cast<char *>(live[around].base) + live[around].size <= block.base)
            ++around;
        places.push_back(around != live.size() && live[around].base <= block.base ? block.base
                                                                                  : nullptr);
    }
    const Layout layout = layout_of(blocks_, &places);
    if (on_host_ != nullptr) on_host_->read(workers, layout, prepare);
    prepare(UINTPTR_MAX);
    if (in_file_ != nullptr) in_file_->image.read(workers, &layout);
}

void Backup::finish(bool keeps_memory, size_t threads) {
    blocks_ = {};
    in_file_.reset();
    auto image = std::move(on_host_);
    if (image == nullptr) return;
    // If the threads cannot be had, its end does their work.
    if (!keeps_memory) return static_cast<void>(core::guarded([&] { image->discard(threads); }));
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
