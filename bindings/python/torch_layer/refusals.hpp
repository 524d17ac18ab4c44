// The parts of PyTorch's interface that describe its own allocator, and so have no answer here.
#pragma once

#include <c10/cuda/CUDACachingAllocator.h>

namespace cistern::torch {

using namespace c10::cuda::CUDACachingAllocator;
using c10::DeviceIndex;
using c10::MempoolId_t;

class Refusals : public CUDAAllocator {
public:
    std::string name() override { return "cistern"; }

    bool isEnabled() const override { return true; }
    void enable(bool value) override {
        if (!value) refuse("turning the cache off");
    }

    bool isHistoryEnabled() override { return false; }
    void recordHistory(bool enabled, CreateContextFn, size_t, RecordContext, bool,
                       const std::vector<std::string> &) override {
        if (enabled) refuse("recording memory history");
    }
    void attachAllocatorTraceTracker(AllocatorTraceTracker) override { refuse("trace trackers"); }

    std::vector<StreamSegmentSize> getExpandableSegmentSizes(DeviceIndex) override { return {}; }
    void setNoSplit(DeviceIndex, MempoolId_t) override { refuse("a MemPool with no_split"); }
    void setUseOnOOM(DeviceIndex, MempoolId_t, bool is_used) override {
        if (is_used) refuse("a MemPool with use_on_oom");
    }

protected:
    [[noreturn]] static void refuse(const char *what) {
        TORCH_CHECK_NOT_IMPLEMENTED(false, "Cistern's allocator does not support ", what,
                                    "; for that, run without cistern.torch.install()");
    }
};

}  // namespace cistern::torch
