// The bytes of device memory, kept apart from its addresses. Only what was written costs RAM.
#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <vector>

namespace cistern::simulated {

class Contents {
public:
    void read(size_t offset, uint8_t *dst, size_t size) const;
    void write(size_t offset, const uint8_t *src, size_t size);

private:
    struct Chunk {
        uint8_t repeated = 0xd7;     // not zero, so that a missed fill shows
        std::vector<uint8_t> bytes;  // empty while the whole chunk is the repeated byte
    };

    std::unordered_map<size_t, Chunk> chunks_;
};

}  // namespace cistern::simulated
