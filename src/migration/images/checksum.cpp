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

}  // namespace

Checksum::Checksum() : lanes_{primes[0] + primes[1], primes[1], 0, 0 - primes[0]} {}

void Checksum::add_stripes(const void *bytes, size_t size) {
    const auto *next = static_cast<const unsigned char *>(bytes);
    // A copy, which the bytes cannot alias.
    std::array lanes = lanes_;
    for (size_t count = size / stripe_bytes; count != 0; --count) {
        for (uint64_t &lane : lanes) lane = absorb(lane, next_word<uint64_t>(next));
    }
    lanes_ = lanes;
    striped_bytes_ += size;
}

uint64_t Checksum::finish(const void *bytes, size_t size) {
    const size_t rest_bytes = size % stripe_bytes;
    add_stripes(bytes, size - rest_bytes);
    uint64_t hash = primes[4];
    if (striped_bytes_ != 0) {
        hash = std::rotl(lanes_[0], 1) + std::rotl(lanes_[1], 7) + std::rotl(lanes_[2], 12) +
               std::rotl(lanes_[3], 18);
        for (const uint64_t lane : lanes_) hash = (hash ^ absorb(0, lane)) * primes[0] + primes[3];
    }
    hash += striped_bytes_ + rest_bytes;
    const unsigned char *end = static_cast<const unsigned char *>(bytes) + size;
    const unsigned char *next = end - rest_bytes;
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
