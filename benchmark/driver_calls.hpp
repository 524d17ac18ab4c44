// Counts the CUDA driver's calls that take or give back memory, whoever in the process makes them.
#pragma once

#include <cstddef>
#include <string>

namespace cistern::benchmark {

struct DriverCalls {
    size_t allocations = 0;
    size_t all = 0;
};

// Attaches CUPTI, once. Returns why that failed, or nothing. It stays for the rest of the process
// and may slow any call to the driver, so nothing can be timed afterwards.
const std::string &start_counting_driver_calls();

// Those since the last time.
DriverCalls take_driver_calls();

}  // namespace cistern::benchmark
