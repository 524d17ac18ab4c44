// Names a kernel by finding its machine code among the binaries that Intel's driver carries.
#pragma once

#include "test/runtimes/intel/gpu_memory.hpp"

namespace cistern::stand_in {

struct BuiltIn {
    struct Place {
        size_t offset;
        size_t size;
    };

    std::string name;
    std::map<int, Place> arguments;  // in a launch's payload, by index
};

// It is fatal if the code at the address is not the driver's own.
const BuiltIn &identify_built_in(const GpuMemory &memory, uint64_t code);

}  // namespace cistern::stand_in
