// One call in a stack, by name.
#pragma once

#include <string>

namespace cistern::names {

struct Frame {
    std::string function;  // or else the module and the address
    std::string symbol{};  // as the linker has it
    std::string file{};
    int line = 0;
    std::string module{};
};

}  // namespace cistern::names
