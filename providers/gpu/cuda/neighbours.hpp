// The libraries in this process that depend on how memory is taken and given back.
#pragma once

#include <cistern/plugin/services.h>

namespace cistern::gpu::cuda {

// Each gives the reason, or null. may_leave_device: another rank of NCCL's could map a page, since
// the pool can export it or the process has another device.
const char *who_needs_plain_memory(const cistern_services &services,
                                   bool may_leave_device) noexcept;
const char *who_may_hold_pages() noexcept;

// Whether one may be keeping its cache of registrations by cuMemFree.
bool may_watch_frees(const cistern_services &services) noexcept;

}  // namespace cistern::gpu::cuda
