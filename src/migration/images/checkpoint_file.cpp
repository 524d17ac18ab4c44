#include "src/migration/images/checkpoint_file.hpp"

#include <cistern/handle.h>

#include <bit>
#include <cistern/plugin/kit.hpp>
#include <cstring>

#include "src/migration/images/checksum.hpp"

namespace cistern::migration {
namespace {

constexpr uint32_t format_version = 2;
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
    uint32_t label_bytes;
    uint32_t end_mark;  // 0, or 1 more than the bytes at its end that its array leaves unused
    // From version 2. With none, the later entry ranks higher.
    uint32_t handle_rank;
    uint32_t label_rank;
};

static_assert(sizeof(Header) == 56 && sizeof(Entry) == 64 && slice_bytes == 4'194'304,
              "they are the format's");

// They also keep every sum of the file's numbers from wrapping.
constexpr uint64_t most_blocks = uint64_t{1} << 28;
constexpr uint64_t most_data_bytes = uint64_t{1} << 46;

// So many entries are read or written at a time.
constexpr size_t piece_count = size_t{1} << 14;

uint64_t header_checksum(const Header &header) {
    return checksum_of(&header, offsetof(Header, checksum));
}

size_t entry_bytes(const Header &header) {
    return header.version == 1 ? offsetof(Entry, handle_rank) : sizeof(Entry);
}

size_t index_bytes(const Header &header) {
    return header.block_count * entry_bytes(header) + header.label_bytes +
           slice_count(header.data_bytes) * sizeof(uint64_t);
}

void append(std::string &bytes, const void *more, size_t size) {
    if (size != 0) bytes.append(static_cast<const char *>(more), size);
}

// Empty if it is within the limits.
std::string excess_of(const Header &header) {
    if (header.block_count <= most_blocks && header.data_bytes <= most_data_bytes) return "";
    return "it has " + std::to_string(header.block_count) + " blocks and " +
           kit::SizeText{header.data_bytes}.c_str() + ", and a checkpoint holds at most " +
           std::to_string(most_blocks) + " blocks and " + kit::SizeText{most_data_bytes}.c_str();
}

// The rules for a list of entries, which a save keeps to just as a load does.
class Tally {
public:
    // False if it makes no sense as the next one.
    bool add(const Entry &entry, const Header &header) {
        const uint64_t reach = std::max(entry.size, entry.slab_size);
        const bool is_in_bounds = entry.size != 0 && reach <= most_data_bytes &&
                                  entry.address >= end_ &&
                                  entry.address - entry.slab_offset <= UINT64_MAX - reach;
        const bool fits_slab = entry.slab_size == 0
                                   ? entry.slab_offset == 0
                                   : entry.slab_offset <= entry.address &&
                                         entry.size <= entry.slab_size &&
                                         entry.slab_offset <= entry.slab_size - entry.size;
        if (!is_in_bounds || !fits_slab || !std::has_single_bit(entry.alignment) ||
            entry.address % entry.alignment != 0 || entry.end_mark > entry.size + 1 ||
            std::max(entry.handle_rank, entry.label_rank) >= header.block_count ||
            entry.label_bytes >= (entry.handle == 0 ? 1 : CISTERN_LABEL_BYTES))
            return false;
        end_ = entry.address + entry.size;
        data_bytes_ += entry.size;
        label_bytes_ += entry.label_bytes;
        return true;
    }

    [[nodiscard]] bool adds_up_to(const Header &header) const {
        return data_bytes_ == header.data_bytes && label_bytes_ == header.label_bytes;
    }

private:
    uint64_t end_ = 1;
    uint64_t data_bytes_ = 0;
    uint64_t label_bytes_ = 0;
};

Entry entry_at(const std::string &index, const Header &header, size_t number) {
    Entry entry{};
    entry.handle_rank = entry.label_rank = static_cast<uint32_t>(number);
    std::memcpy(&entry, &index[number * entry_bytes(header)], entry_bytes(header));
    return entry;
}

// For each block with a handle, by its index, how many of the others rank lower.
std::map<size_t, uint32_t> ranks_of(const NamedBlocks &blocks, uint64_t core::Labels::Name::*rank) {
    std::vector<std::pair<uint64_t, size_t>> order;
    order.reserve(blocks.names.size());
    for (const auto &[index, name] : blocks.names) order.emplace_back(name.*rank, index);
    std::ranges::sort(order);
    std::map<size_t, uint32_t> ranks;
    for (uint32_t place = 0; place < order.size(); ++place) ranks[order[place].second] = place;
    return ranks;
}

// The entries of a file that is being written, made one at a time.
class Entries {
public:
    explicit Entries(const NamedBlocks &blocks)
        : blocks_{blocks},
          handle_ranks_{ranks_of(blocks, &core::Labels::Name::handle_rank)},
          label_ranks_{ranks_of(blocks, &core::Labels::Name::label_rank)} {}

    Entry operator[](size_t number) const {
        const cistern_block_record record = blocks_.list[number];
        const core::Labels::Name &name = blocks_.name_of(number);
        const bool has_name = name.handle != 0;
        const std::optional<size_t> used_bytes = blocks_.used_bytes_of(number);
        const size_t end_mark = used_bytes ? record.size - *used_bytes + 1 : 0;
        return {reinterpret_cast<uintptr_t>(record.base),
                record.size,
                record.alignment,
                record.slab_offset,
                record.slab_size,
                name.handle,
                static_cast<uint32_t>(name.label.size()),
                end_mark <= UINT32_MAX ? static_cast<uint32_t>(end_mark) : 0,
                has_name ? handle_ranks_.at(number) : 0,
                has_name ? label_ranks_.at(number) : 0};
    }

private:
    const NamedBlocks &blocks_;
    std::map<size_t, uint32_t> handle_ranks_;
    std::map<size_t, uint32_t> label_ranks_;
};

[[noreturn]] void refuse(const StoredImage &image, cistern_status status,
                         const std::string &problem) {
    throw core::Error{status, "\"" + image.path + "\" " + problem};
}

[[noreturn]] void refuse_as_corrupt(const StoredImage &image, const std::string &problem) {
    refuse(image, CISTERN_IO_ERROR, "is corrupt: " + problem);
}

Header read_header(const StoredImage &image, uint64_t file_bytes) {
    Header header{};
    check_file(
        platform::read_at(image.file, 0, &header, std::min<size_t>(file_bytes, sizeof header)),
        "read", image.path);
    if (std::memcmp(&header, &magic, std::min<size_t>(file_bytes, sizeof magic)) != 0)
        refuse(image, CISTERN_INVALID_ARGUMENT, "is no Cistern checkpoint");
    if (file_bytes >= offsetof(Header, kind) && header.version > format_version) {
        refuse(image, CISTERN_VERSION_MISMATCH,
               "is of format version " + std::to_string(header.version) +
                   ", and this Cistern reads up to " + std::to_string(format_version) +
                   "; upgrade it");
    }
    if (file_bytes < sizeof header)
        refuse(image, CISTERN_IO_ERROR,
               "is truncated: it has only " + std::to_string(file_bytes) + " bytes");
    if (header.checksum != header_checksum(header) || header.version == 0 ||
        header.kind < CISTERN_MEMORY_HOST || header.kind > CISTERN_MEMORY_MANAGED ||
        header.label_bytes / CISTERN_LABEL_BYTES > header.block_count)
        refuse_as_corrupt(image, "its header is damaged");
    if (const std::string excess = excess_of(header); !excess.empty())
        refuse(image, CISTERN_IO_ERROR, "is too large: " + excess);
    if (const uint64_t whole = sizeof header + index_bytes(header) + header.data_bytes;
        file_bytes != whole) {
        refuse(image, CISTERN_IO_ERROR,
               std::string{file_bytes < whole ? "is truncated" : "is corrupt"} + ": it has " +
                   std::to_string(file_bytes) + " bytes instead of " + std::to_string(whole));
    }
    return header;
}

// A hole in a file can be of any size, so memory is taken only for what good entries vouch for.
std::string read_index(const StoredImage &image, const Header &header) {
    std::string index;
    const auto read_up_to = [&](size_t end) {
        const size_t begin = index.size();
        index.resize(end);
        check_file(platform::read_at(image.file, sizeof header + begin, &index[begin], end - begin),
                   "read", image.path);
    };

    Tally tally;
    for (size_t number = 0; number < header.block_count; ++number) {
        if (number % piece_count == 0)
            read_up_to(std::min<size_t>(number + piece_count, header.block_count) *
                       entry_bytes(header));
        if (!tally.add(entry_at(index, header, number), header))
            refuse_as_corrupt(image, "block " + std::to_string(number) + " makes no sense");
    }
    if (!tally.adds_up_to(header)) refuse_as_corrupt(image, "its blocks do not add up to its data");
    read_up_to(index_bytes(header));
    if (checksum_of(index.data(), index.size()) != header.index_checksum)
        refuse_as_corrupt(image, "its list of blocks does not match its checksum");
    return index;
}

}  // namespace

void write_checkpoint(const std::string &path, cistern_memory_kind kind, const NamedBlocks &blocks,
                      const CopyWorkers &workers) {
    Header header{magic,
                  format_version,
                  static_cast<uint32_t>(kind),
                  blocks.list.size(),
                  0,
                  blocks.list.bytes(),
                  0,
                  0};
    if (const std::string excess = excess_of(header); !excess.empty())
        throw core::Error{CISTERN_UNSUPPORTED, "the pool is too large to save: " + excess};
    const Entries entries{blocks};
    Tally tally;
    for (size_t number = 0; number < header.block_count; ++number) {
        if (tally.add(entries[number], header)) continue;
        const cistern_block_record record = blocks.list[number];
        core::raise(core::fail(CISTERN_UNSUPPORTED,
                               "the pool's record of the block at %p (%zu bytes, aligned to "
                               "%zu) could not be loaded again, so nothing is saved",
                               record.base, record.size, record.alignment));
    }
    for (const auto &[index, name] : blocks.names) header.label_bytes += name.label.size();

    platform::Draft draft;
    StoredImage image{draft.file(), path, sizeof header + index_bytes(header), header.data_bytes};
    check_file(draft.create_for(path, image.start + image.size), "create", path);
    image.write(workers, layout_of(blocks.list));

    // The entries may well be larger than the data, so they go a piece at a time.
    static_assert(sizeof(Entry) % Checksum::stripe_bytes == 0);
    Checksum checksum;
    std::string piece;
    uint64_t offset = sizeof header;
    const auto write_piece = [&] {
        check_file(platform::write_at(draft.file(), offset, piece.data(), piece.size()), "write",
                   path);
        offset += piece.size();
    };
    for (size_t number = 0; number < header.block_count; ++number) {
        const Entry entry = entries[number];
        append(piece, &entry, sizeof entry);
        if (piece.size() < piece_count * sizeof entry) continue;
        checksum.add_stripes(piece.data(), piece.size());
        write_piece();
        piece.clear();
    }
    for (const auto &[index, name] : blocks.names) piece += name.label;
    append(piece, image.checksums.data(), image.checksums.size() * sizeof(uint64_t));
    write_piece();
    header.index_checksum = checksum.finish(piece.data(), piece.size());
    header.checksum = header_checksum(header);
    check_file(platform::write_at(draft.file(), 0, &header, sizeof header), "write", path);
    check_file(draft.publish(), "write", path);
}

Checkpoint::Checkpoint(const std::string &path) : image_{file_, path, 0, 0} {
    uint64_t file_bytes = 0;
    check_file(platform::open_to_read(path, file_, file_bytes), "open", path);
    const Header header = read_header(image_, file_bytes);
    const std::string index = read_index(image_, header);
    info_ = {sizeof info_, header.version, static_cast<cistern_memory_kind>(header.kind),
             header.block_count, header.data_bytes};
    image_.start = sizeof header + index.size();
    image_.size = header.data_bytes;

    const size_t labels_start = header.block_count * entry_bytes(header);
    std::string_view labels = std::string_view{index}.substr(labels_start, header.label_bytes);
    if (labels.find('\0') != std::string_view::npos)
        refuse_as_corrupt(image_, "a label has a zero byte");

    for (size_t number = 0; number < header.block_count; ++number) {
        const Entry entry = entry_at(index, header, number);
        blocks_.list.add({sizeof(cistern_block_record), reinterpret_cast<void *>(entry.address),
                          entry.size, entry.alignment, entry.slab_offset, entry.slab_size, 0});
        if (entry.end_mark != 0) blocks_.used_bytes[number] = entry.size + 1 - entry.end_mark;
        if (entry.handle == 0) continue;
        blocks_.names[number] = {entry.handle, std::string{labels.substr(0, entry.label_bytes)},
                                 entry.handle_rank, entry.label_rank};
        labels.remove_prefix(entry.label_bytes);
    }
    for (size_t at = labels_start + header.label_bytes; at < index.size(); at += sizeof(uint64_t))
        std::memcpy(&image_.checksums.emplace_back(), &index[at], sizeof(uint64_t));
}

}  // namespace cistern::migration
