// A recording of format version 1, which every release must read. Never change its file.
#pragma once

#include "src/replay/text.hpp"
#include "test/support/modules.hpp"

namespace cistern::test {

inline std::string stored_trace() {
    return replay::read_bytes(built_library("replay_test/version_1.csv").string(), 4096);
}

inline const std::string recording_start =
    "# cistern trace 1\n"
    "Thread,Seconds,Action,Pointer,Size,Stream,Alignment,Pool,Held,Label\n";

inline const std::string stop_row = "1,0.000060,stop,,,,,,,\"the disk is full\"\n";

}  // namespace cistern::test
