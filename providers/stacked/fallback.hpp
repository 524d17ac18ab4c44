#pragma once

#include <cistern/plugin/plugin.h>

namespace cistern::stacked {

// The provider behind the fallback key. Its upstream is an array of two: the preferred one, then
// the other.
extern const cistern_provider_ops fallback_ops;

}  // namespace cistern::stacked
