#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace cistern::migration {

// XXH64 with seed 0.
class Checksum {
public:
    static constexpr size_t stripe_bytes = 32;

    Checksum();

    void add_stripes(const void *bytes, size_t size);
    // The last bytes may be of any number.
    uint64_t finish(const void *bytes, size_t size);

private:
    std::array<uint64_t, 4> lanes_;
    uint64_t striped_bytes_ = 0;
};

inline uint64_t checksum_of(const void *bytes, size_t size) {
    return Checksum{}.finish(bytes, size);
}

}  // namespace cistern::migration
