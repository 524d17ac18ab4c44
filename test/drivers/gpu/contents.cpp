#include "test/drivers/gpu/contents.hpp"

#include <algorithm>
#include <cstring>

namespace cistern::simulated {
namespace {

constexpr size_t chunk_bytes = 4096;

// Calls visit(chunk's index, offset in the chunk, bytes before this part, bytes in it).
template <typename Visit>
void for_each_part(size_t offset, size_t size, Visit visit) {
    for (size_t done = 0; done < size;) {
        const size_t inside = (offset + done) % chunk_bytes;
        const size_t part = std::min(chunk_bytes - inside, size - done);
        visit((offset + done) / chunk_bytes, inside, done, part);
        done += part;
    }
}

}  // namespace

void Contents::read(size_t offset, uint8_t *dst, size_t size) const {
    if (shared_ != nullptr) return flip(dst, shared_.get() + offset, size);
    const Chunk fresh;
    for_each_part(offset, size, [&](size_t index, size_t inside, size_t done, size_t part) {
        const auto found = chunks_.find(index);
        const Chunk &chunk = found == chunks_.end() ? fresh : found->second;
        if (chunk.bytes.empty()) {
            std::memset(dst + done, chunk.repeated, part);
        } else {
            std::memcpy(dst + done, chunk.bytes.data() + inside, part);
        }
    });
}

void Contents::write(size_t offset, const uint8_t *src, size_t size) {
    if (shared_ != nullptr) return flip(shared_.get() + offset, src, size);
    for_each_part(offset, size, [&](size_t index, size_t inside, size_t done, size_t part) {
        Chunk &chunk = chunks_[index];
        if (part == chunk_bytes && std::memcmp(src + done, src + done + 1, part - 1) == 0) {
            chunk = Chunk{src[done], {}};
            return;
        }
        chunk.bytes.resize(chunk_bytes, chunk.repeated);
        std::memcpy(chunk.bytes.data() + inside, src + done, part);
    });
}

void Contents::move_to(std::shared_ptr<uint8_t> shared) {
    for (const auto &[index, chunk] : chunks_) {
        uint8_t *place = shared.get() + index * chunk_bytes;
        read(index * chunk_bytes, place, chunk_bytes);
        flip(place, place, chunk_bytes);
    }
    chunks_.clear();
    shared_ = std::move(shared);
}

// A sanitizer would check it byte by byte.
__attribute__((no_sanitize("address", "thread", "undefined"))) void Contents::flip(
    uint8_t *dst, const uint8_t *src, size_t size) {
    for (size_t index = 0; index < size; ++index) dst[index] = src[index] ^ unwritten;
}

}  // namespace cistern::simulated
