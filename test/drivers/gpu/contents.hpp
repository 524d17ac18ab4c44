// The bytes of device memory, kept apart from its addresses. Only what was written costs RAM.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

namespace cistern::simulated {

class Contents {
public:
    void read(size_t offset, uint8_t *dst, size_t size) const;
    void write(size_t offset, const uint8_t *src, size_t size);

    // From now on the bytes are these, which other processes may map too. Where they are still
    // zero, they read as unwritten. What was written so far is carried over.
    void move_to(std::shared_ptr<uint8_t> shared);

private:
    static constexpr uint8_t unwritten = 0xd7;  // not zero, so that a missed fill shows

    struct Chunk {
        uint8_t repeated = unwritten;
        std::vector<uint8_t> bytes;  // empty while the whole chunk is the repeated byte
    };

    // Between a byte and how it is kept in shared memory.
    static void flip(uint8_t *dst, const uint8_t *src, size_t size);

    std::unordered_map<size_t, Chunk> chunks_;
    std::shared_ptr<uint8_t> shared_;
};

}  // namespace cistern::simulated
