// The thread that answers the cistern command, and the user's other programs.
#pragma once

#include "src/run/common/channel.hpp"

namespace cistern::run {

// At the program's first use of a GPU. Later calls do nothing.
void start_server();
ProgramId program_id();

// Each tells whether any memory was given back.
bool trim_own_pools();
// What one program keeps idle must not fail another that would have fitted without Cistern.
bool trim_other_programs();

}  // namespace cistern::run
