#pragma once

#include <cistern/plugin/services.h>

namespace cistern::core {

const cistern_services &services();

}  // namespace cistern::core
