#include "src/migration/checkpoint_file.hpp"

#include <cistern/handle.h>

#include <bit>
#include <cstring>

#include "src/migration/checksum.hpp"

namespace cistern::migration {
namespace {

constexpr uint32_t format_version = 1;
constexpr std::array<char, 8> magic{'\x89', 'C', 'S', 'T', 'N', '\r', '\n', '\x1a'};

struct Header {
    std::array<char, 8> magic;
    uint32_t version;
    uint32_t kind;
    uint64_t block_count;
    uint64_t label_bytes;
    uint64_t data_bytes;
    uint64_t index_checksum;
    uint64_t checksum;
};

struct Entry {
    uint64_t address;
    uint64_t size;
    uint64_t alignment;
    uint64_t slab_offset;
    uint64_t slab_size;
    uint64_t handle;
    uint64_t label_bytes;
};

static_assert(sizeof(Header) == 56 && sizeof(Entry) == 56 && slice_bytes == 4'194'304,
              "they are the format's");

// Keeps every sum of the file's numbers from wrapping.
constexpr uint64_t largest_number = uint64_t{1} << 57;

uint64_t header_checksum(const Header &header) {
    return checksum_of(&header, offsetof(Header, checksum));
}

size_t index_bytes(const Header &header) {
    return header.block_count * sizeof(Entry) + header.label_bytes +
           slice_count(header.data_bytes) * sizeof(uint64_t);
}

void append(std::string &bytes, const void *more, size_t size) {
    if (size != 0) bytes.append(static_cast<const char *>(more), size);
}

// end is that of the block before.
bool makes_sense(const Entry &entry, uint64_t end) {
    const bool fits_slab = entry.slab_size == 0
                               ? entry.slab_offset == 0
                               : entry.slab_offset <= entry.address &&
                                     entry.slab_offset + entry.size <= entry.slab_size;
    return std::max({entry.address, entry.size, entry.slab_offset, entry.slab_size}) <
               largest_number &&
           entry.address >= end && entry.size != 0 && std::has_single_bit(entry.alignment) &&
           entry.address % entry.alignment == 0 && fits_slab &&
           entry.label_bytes < (entry.handle == 0 ? 1 : CISTERN_LABEL_BYTES);
}

}  // namespace

void write_checkpoint(const std::string &path, cistern_memory_kind kind, const Blocks &blocks,
                      const Crew &crew) {
    std::string index;
    std::string labels;
    for (const Block &block : blocks) {
        const cistern_block_record &record = block.record;
        const Entry entry{reinterpret_cast<uintptr_t>(record.base),
                          record.size,
                          record.alignment,
                          record.slab_offset,
                          record.slab_size,
                          block.handle,
                          block.label.size()};
        append(index, &entry, sizeof entry);
        labels += block.label;
    }
    Header header{magic,
                  format_version,
                  static_cast<uint32_t>(kind),
                  blocks.size(),
                  labels.size(),
                  image_bytes(blocks),
                  0,
                  0};

    platform::Draft draft;
    StoredImage image{draft.file(), path, sizeof header + index_bytes(header), header.data_bytes};
    check_file(draft.create_for(path, image.start + image.size), "create", path);
    image.write(crew, layout_of(blocks));

    index += labels;
    append(index, image.checksums.data(), image.checksums.size() * sizeof(uint64_t));
    header.index_checksum = checksum_of(index.data(), index.size());
    header.checksum = header_checksum(header);
    check_file(platform::write_at(draft.file(), sizeof header, index.data(), index.size()), "write",
               path);
    check_file(platform::write_at(draft.file(), 0, &header, sizeof header), "write", path);
    check_file(draft.publish(), "write", path);
}

Checkpoint::Checkpoint(const std::string &path) : image_{file_, path, 0, 0} {
    uint64_t file_bytes = 0;
    Header header{};
    check_file(platform::open_to_read(path, file_, file_bytes), "open", path);
    check_file(platform::read_at(file_, 0, &header, std::min<size_t>(file_bytes, sizeof header)),
               "read", path);
    if (std::memcmp(&header, &magic, std::min<size_t>(file_bytes, sizeof magic)) != 0)
        refuse(CISTERN_INVALID_ARGUMENT, "is no Cistern checkpoint");
    if (file_bytes >= offsetof(Header, kind) && header.version > format_version) {
        refuse(CISTERN_VERSION_MISMATCH, "is of format version " + std::to_string(header.version) +
                                             ", and this Cistern reads up to " +
                                             std::to_string(format_version) + "; upgrade it");
    }
    if (file_bytes < sizeof header)
        refuse(CISTERN_IO_ERROR,
               "is truncated: it has only " + std::to_string(file_bytes) + " bytes");
    if (header.checksum != header_checksum(header) || header.version == 0 ||
        header.kind < CISTERN_MEMORY_HOST || header.kind > CISTERN_MEMORY_MANAGED ||
        std::max({header.block_count, header.label_bytes, header.data_bytes}) >= largest_number ||
        header.label_bytes / CISTERN_LABEL_BYTES > header.block_count)
        refuse(CISTERN_IO_ERROR, "is corrupt: its header is damaged");

    image_.start = sizeof header + index_bytes(header);
    image_.size = header.data_bytes;
    if (const uint64_t whole = image_.start + image_.size; file_bytes != whole) {
        refuse(CISTERN_IO_ERROR, std::string{file_bytes < whole ? "is truncated" : "is corrupt"} +
                                     ": it has " + std::to_string(file_bytes) +
                                     " bytes instead of " + std::to_string(whole));
    }
    // A hole in a file can be of any size, so the index is read in pieces, up to an empty entry.
    constexpr size_t piece_bytes = sizeof(Entry) << 14;
    std::string index;
    for (size_t at = 0; at < index_bytes(header); at = index.size()) {
        index.resize(std::min(at + piece_bytes, index_bytes(header)));
        check_file(platform::read_at(file_, sizeof header + at, &index[at], index.size() - at),
                   "read", path);
        if (at < header.block_count * sizeof(Entry) &&
            index.find_first_not_of('\0', at) >= at + sizeof(Entry))
            refuse(CISTERN_IO_ERROR, "is corrupt: part of its list of blocks is blank");
    }
    if (checksum_of(index.data(), index.size()) != header.index_checksum)
        refuse(CISTERN_IO_ERROR, "is corrupt: its list of blocks does not match its checksum");
    info_ = {sizeof info_, header.version, static_cast<cistern_memory_kind>(header.kind),
             header.block_count, header.data_bytes};
    read_index(index, header.label_bytes);
}

void Checkpoint::refuse(cistern_status status, const std::string &problem) const {
    throw core::Error{status, "\"" + image_.path + "\" " + problem};
}

void Checkpoint::read_index(const std::string &index, size_t label_bytes) {
    const size_t entry_bytes = info_.block_count * sizeof(Entry);
    std::string_view labels = std::string_view{index}.substr(entry_bytes, label_bytes);
    uint64_t end = 1;
    blocks_.reserve(info_.block_count);
    for (size_t at = 0; at < entry_bytes; at += sizeof(Entry)) {
        Entry entry{};
        std::memcpy(&entry, &index[at], sizeof entry);
        const std::string_view label = labels.substr(0, entry.label_bytes);
        if (!makes_sense(entry, end) || label.size() != entry.label_bytes ||
            label.find('\0') != std::string_view::npos)
            refuse(CISTERN_IO_ERROR,
                   "is corrupt: block " + std::to_string(blocks_.size()) + " makes no sense");
        labels.remove_prefix(label.size());
        end = entry.address + entry.size;
        blocks_.push_back({{sizeof(cistern_block_record), reinterpret_cast<void *>(entry.address),
                            entry.size, entry.alignment, entry.slab_offset, entry.slab_size, 0},
                           image_bytes(blocks_),
                           entry.handle,
                           std::string{label}});
    }
    if (!labels.empty() || image_bytes(blocks_) != image_.size)
        refuse(CISTERN_IO_ERROR, "is corrupt: its blocks do not add up to its data");
    for (size_t at = entry_bytes + label_bytes; at < index.size(); at += sizeof(uint64_t))
        std::memcpy(&image_.checksums.emplace_back(), &index[at], sizeof(uint64_t));
}

}  // namespace cistern::migration
