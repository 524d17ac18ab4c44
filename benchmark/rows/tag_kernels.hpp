// Kernels that write a tag across a new block and check it before the free. As the Player's
// observer, they keep the GPU busy and the host far ahead of it.
#pragma once

#include <cstdint>
#include <vector>

#include "benchmark/gpu.hpp"
#include "src/replay/trace.hpp"

namespace cistern::benchmark {

// What the kernels of one pass saw, in the GPU's nanoseconds. The PTX knows this layout.
struct Tally {
    uint64_t busy_until = 0;
    uint64_t first_start = UINT64_MAX;
    uint64_t idle = 0;  // the sum of the gaps between kernels that are longer than 50 microseconds
    uint64_t damaged_tags = 0;
    uint64_t checked_tags = 0;
};

class TagKernels {
public:
    TagKernels(const replay::Trace &trace, std::vector<void *> streams);
    TagKernels(const TagKernels &) = delete;
    TagKernels &operator=(const TagKernels &) = delete;
    ~TagKernels();

    // Holds the streams up for a moment, so that work is pending from the first event on.
    void begin_pass();
    // The streams must have been synchronised.
    Tally end_pass();

    void after_allocate(const replay::Event &event, void *block);
    void before_free(const replay::Event &event, void *block);

    [[nodiscard]] bool any_pending() const;

private:
    enum class Job : uint32_t { write, check };

    struct Tagged {
        uint32_t tag;
        void *stream;
    };

    void check_the_kernel();
    void launch(void *stream, void *block, size_t size, uint32_t tag, Job job, uint64_t ns);

    std::vector<void *> streams_;
    std::vector<Tagged> slots_;
    uint32_t last_tag_ = 0;
    void *module_ = nullptr;
    void *kernel_ = nullptr;
    void *tally_ = nullptr;
    void *event_ = nullptr;
};

}  // namespace cistern::benchmark
