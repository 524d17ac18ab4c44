// A pool's jemalloc arenas, whose extents are pages of its segments. All of it needs the pool's
// lock.
#pragma once

#include <span>

#include "pools/jemalloc/library.hpp"
#include "pools/jemalloc/segments.hpp"
#include "src/support/immovable.hpp"

namespace cistern::jemalloc {

class Arenas : support::Immovable {
public:
    Arenas(const cistern_services &services, const Library &library, Segments &segments);
    // No block may be live, and no cache may be left.
    ~Arenas();

    // An arena for a new thread. Threads share them in turn once there are enough.
    cistern_status assign(unsigned &arena);

    [[nodiscard]] std::span<const unsigned> all() const { return {indices_.data(), count_}; }

    // Has jemalloc hand back the pages that hold no block, live or cached.
    void purge() const;

private:
    struct Hooks : ExtentHooks {
        Segments &segments;
    };

    cistern_status create();

    const cistern_services &services_;
    const Library &library_;
    Hooks hooks_;
    std::array<unsigned, 16> indices_{};
    size_t count_ = 0;
    size_t assigned_ = 0;
};

}  // namespace cistern::jemalloc
