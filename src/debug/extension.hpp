#pragma once

#include "src/core/pool/extension.hpp"

namespace cistern::debug {

extern core::ExtensionType extension;

}  // namespace cistern::debug
