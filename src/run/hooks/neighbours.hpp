// This program among the user's others, and making room on a device that they share.
#pragma once

#include "src/run/common/channel.hpp"

namespace cistern::run {

ProgramId program_id();

// Each tells whether any memory was given back.
bool trim_own_pools();
// What one program keeps idle must not fail another that would have fitted without Cistern.
bool trim_other_programs();

}  // namespace cistern::run
