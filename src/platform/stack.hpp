// The calling thread's stack, and the end of the process.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace cistern::platform {

// Each is inside a call instruction, the innermost first. It gives how many there are, and uses no
// malloc.
size_t read_stack(std::span<uintptr_t> calls);

// Where some code is, in terms that outlast the process.
struct CodePlace {
    std::array<char, 4096> file{};
    std::span<const unsigned char> build_id;
    uintptr_t address = 0;  // as the file has it
};

// False for code that is in no file.
bool locate_code(uintptr_t address, CodePlace &place);

// From a destructor at exit. Once all others have run, a status of 0 becomes this one.
void fail_at_end(int status);

}  // namespace cistern::platform
