// The calling thread's stack, and the end of the process.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

namespace cistern::platform {

// Each is inside a call instruction, the innermost first. It gives how many there are, and uses no
// malloc.
size_t read_stack(std::span<uintptr_t> calls);

// Where some code is, in terms that outlast the process.
struct CodePlace {
    std::array<char, 4096> file{};
    std::span<const unsigned char> build_id;
    uint64_t modified_ns = 0;      // of a file with no build id
    uintptr_t address = 0;         // as the file has it
    const void *object = nullptr;  // the same place serves again without a look at the file
};

// False for code that is in no file.
bool locate_code(uintptr_t address, CodePlace &place);

// Runs a program with no environment, which reads all of its input and then prints a line for each.
// It gives what has come of those.
std::string filter_through(const std::string &program, std::string_view lines);

// From a destructor at exit. Once all others have run, a status of 0 becomes this one.
void fail_at_end(int status);

}  // namespace cistern::platform
