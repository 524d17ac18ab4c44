#pragma once

#include "src/core/pool/extension.hpp"

namespace cistern::trace {

extern core::ExtensionType extension;

}  // namespace cistern::trace
