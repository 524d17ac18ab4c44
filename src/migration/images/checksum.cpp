#include "src/migration/images/checksum.hpp"

#include <array>
#include <bit>
#include <cstring>

namespace cistern::migration {
namespace {

static_assert(std::endian::native == std::endian::little,
              "checkpoints are read and written in place");

constexpr std::array<uint64_t, 5> primes{0x9e3779b185ebca87, 0xc2b2ae3d27d4eb4f, 0x165667b19e3779f9,
                                         0x85ebca77c2b2ae63, 0x27d4eb2f165667c5};

template <typename Word>
uint64_t next_word(const unsigned char *&next) {
    Word word = 0;
    std::memcpy(&word, next, sizeof word);
    next += sizeof word;
    return word;
}

uint64_t absorb(uint64_t lane, uint64_t word) {
    return std::rotl(lane + word * primes[1], 31) * primes[0];
}

uint64_t hash_stripes(const unsigned char *&next, size_t count) {
    if (count == 0) return primes[4];
    std::array<uint64_t, 4> lanes{primes[0] + primes[1], primes[1], 0, 0 - primes[0]};
    for (; count != 0; --count) {
        for (uint64_t &lane : lanes) lane = absorb(lane, next_word<uint64_t>(next));
    }
    uint64_t hash = std::rotl(lanes[0], 1) + std::rotl(lanes[1], 7) + std::rotl(lanes[2], 12) +
                    std::rotl(lanes[3], 18);
    for (const uint64_t lane : lanes) hash = (hash ^ absorb(0, lane)) * primes[0] + primes[3];
    return hash;
}

}  // namespace

uint64_t checksum_of(const void *bytes, size_t size) {
    const auto *next = static_cast<const unsigned char *>(bytes);
    const unsigned char *end = next + size;
    uint64_t hash = hash_stripes(next, size / 32) + size;
    while (end - next >= 8)
        hash = std::rotl(hash ^ absorb(0, next_word<uint64_t>(next)), 27) * primes[0] + primes[3];
    if (end - next >= 4)
        hash = std::rotl(hash ^ next_word<uint32_t>(next) * primes[0], 23) * primes[1] + primes[2];
    while (next != end)
        hash = std::rotl(hash ^ next_word<uint8_t>(next) * primes[4], 11) * primes[0];
    hash = (hash ^ hash >> 33) * primes[1];
    hash = (hash ^ hash >> 29) * primes[2];
    return hash ^ hash >> 32;
}

}  // namespace cistern::migration
