#include "benchmark/rows/tag_kernels.hpp"

#include <algorithm>
#include <array>

#include "benchmark/harness.hpp"

namespace cistern::benchmark {
namespace {

// A launch costs the host a few microseconds, so with these it fills the driver's queue.
constexpr uint64_t kernel_ns = 10'000;
constexpr uint64_t head_start_ns = 10'000'000;

// The driver compiles this, so no toolkit is needed. There is a tag at every MiB of the block and
// in its last word. Each has its offset mixed in, so that a page mapped twice shows too.
constexpr const char *ptx = R"(
.version 6.3
.target sm_60
.address_size 64

.visible .entry tag_block(.param .u64 block_in, .param .u64 size_in, .param .u32 tag_in,
                          .param .u32 job_in, .param .u64 ns_in, .param .u64 tally_in) {
    .reg .pred skip, checking, damaged, follower;
    .reg .b32 thread, tag, job, expected, found;
    .reg .b64 block, size, tally, start, end, now, previous, gap, last, offset, place;

    mov.u64 start, %globaltimer;
    ld.param.u64 block, [block_in];
    ld.param.u64 size, [size_in];
    ld.param.u32 tag, [tag_in];
    ld.param.u32 job, [job_in];
    ld.param.u64 end, [ns_in];
    ld.param.u64 tally, [tally_in];
    add.u64 end, end, start;
    mov.u32 thread, %tid.x;
    setp.ne.u32 checking, job, 0;
    setp.ne.u32 follower, thread, 0;
    @follower bra tags;

    red.global.min.u64 [tally + 8], start;
    atom.global.max.u64 previous, [tally], end;
    setp.eq.u64 skip, previous, 0;
    sub.s64 gap, start, previous;
    setp.le.or.s64 skip, gap, 50000, skip;
    @!skip red.global.add.u64 [tally + 16], gap;

tags:
    setp.eq.u64 skip, block, 0;
    @skip bra spin;
    sub.u64 last, size, 1;
    and.b64 last, last, -4;
    mul.wide.u32 offset, thread, 1048576;
next_tag:
    add.u64 place, last, 1048576;
    setp.ge.u64 skip, offset, place;
    @skip bra spin;
    min.u64 place, offset, last;
    cvt.u32.u64 expected, place;
    xor.b32 expected, expected, tag;
    add.u64 place, place, block;
    add.u64 offset, offset, 268435456;  // a MiB for each of 256 threads
    @checking bra check_tag;
    st.global.u32 [place], expected;
    bra next_tag;
check_tag:
    ld.volatile.global.u32 found, [place];
    setp.ne.u32 damaged, found, expected;
    @damaged red.global.add.u64 [tally + 24], 1;
    red.global.add.u64 [tally + 32], 1;
    bra next_tag;

spin:
    @follower ret;
wait:
    mov.u64 now, %globaltimer;
    setp.lt.u64 skip, now, end;
    @skip bra wait;
    red.global.max.u64 [tally], now;
    ret;
}
)";

}  // namespace

TagKernels::TagKernels(const replay::Trace &trace, std::vector<void *> streams)
    : streams_(std::move(streams)), slots_(trace.slot_count) {
    constexpr unsigned without_timing = 2;
    gpu().call("cuModuleLoadData", &module_, static_cast<const void *>(ptx));
    gpu().call("cuModuleGetFunction", &kernel_, module_, "tag_block");
    gpu().call("cuMemAlloc_v2", &tally_, sizeof(Tally));
    gpu().call("cuEventCreate", &event_, without_timing);
    check_the_kernel();
}

// The first launch also takes device memory, which must not count as the allocator's.
void TagKernels::check_the_kernel() {
    constexpr size_t size = (2 << 20) + 100;  // four tags
    void *block = nullptr;
    gpu().call("cuMemAlloc_v2", &block, size);
    begin_pass();
    launch(streams_[0], block, size, 1, Job::write, 0);
    launch(streams_[0], block, size, 1, Job::check, 0);
    launch(streams_[0], block, size, 2, Job::check, 0);
    gpu().call("cuCtxSynchronize");
    gpu().call("cuMemFree_v2", block);
    const Tally tally = end_pass();
    if (tally.checked_tags != 8 || tally.damaged_tags != 4) {
        throw replay::Failure("the kernel does not tell a wrong tag from a right one");
    }
}

TagKernels::~TagKernels() {
    gpu().function<void *>("cuEventDestroy_v2")(event_);
    gpu().function<void *>("cuMemFree_v2")(tally_);
    gpu().function<void *>("cuModuleUnload")(module_);
}

void TagKernels::begin_pass() {
    const Tally empty;
    gpu().call("cuMemcpyHtoD_v2", tally_, static_cast<const void *>(&empty), sizeof empty);
    gpu().call("cuCtxSynchronize");
    for (void *stream : streams_) launch(stream, nullptr, 0, 0, Job::write, head_start_ns);
}

Tally TagKernels::end_pass() {
    Tally tally;
    gpu().call("cuMemcpyDtoH_v2", static_cast<void *>(&tally), tally_, sizeof tally);
    return tally;
}

void TagKernels::after_allocate(const replay::Event &event, void *block) {
    last_tag_ += 0x9e3779b9;  // odd, so no tag comes twice
    slots_[event.slot] = {last_tag_, streams_[event.stream]};
    launch(streams_[event.stream], block, event.size, last_tag_, Job::write, kernel_ns);
}

void TagKernels::before_free(const replay::Event &event, void *block) {
    void *stream = streams_[event.stream];
    const Tagged tagged = slots_[event.slot];
    if (block != nullptr && tagged.stream != stream) {
        gpu().call("cuEventRecord", event_, tagged.stream);
        gpu().call("cuStreamWaitEvent", stream, event_, 0U);
    }
    launch(stream, block, event.size, tagged.tag, Job::check, kernel_ns);
}

bool TagKernels::any_pending() const {
    static const auto query = gpu().function<void *>("cuStreamQuery");
    return std::ranges::any_of(streams_, [](void *stream) { return query(stream) != 0; });
}

void TagKernels::launch(void *stream, void *block, size_t size, uint32_t tag, Job job,
                        uint64_t ns) {
    static const auto launch_kernel =
        gpu()
            .function<void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                      void *, void **, void **>("cuLaunchKernel");
    std::array<void *, 6> arguments{&block, &size, &tag, &job, &ns, &tally_};
    const CudaResult result =
        launch_kernel(kernel_, 1, 1, 1, 256, 1, 1, 0, stream, arguments.data(), nullptr);
    if (result != 0) throw replay::Failure(gpu().describe_error("cuLaunchKernel", result));
}

}  // namespace cistern::benchmark
