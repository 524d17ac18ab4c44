// The libraries in this process that go wrong on pages of virtual memory.
#pragma once

#include <cistern/plugin/services.h>

namespace cistern::gpu::cuda {

// Each gives the reason, or null. may_leave_device: another rank of NCCL's could map a page, since
// the pool can export it or the process has another device.
const char *who_needs_plain_memory(const cistern_services &services,
                                   bool may_leave_device) noexcept;
const char *who_may_hold_pages() noexcept;

}  // namespace cistern::gpu::cuda
