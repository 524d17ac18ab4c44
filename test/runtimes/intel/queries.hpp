// How a device describes itself.
#pragma once

#include <drm/xe_drm.h>

#include <cstdint>

namespace cistern::stand_in {

// 0, or an errno.
int answer(drm_xe_device_query &query, uint64_t used_device_bytes);

}  // namespace cistern::stand_in
