// A program's or a library's file, which tells the names at an address.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "src/names/frame.hpp"

namespace cistern::names {

class Module {
public:
    // A file that is absent, or is another build than the one with this id, has no names.
    Module(const std::string &path, const std::string &build_id);
    ~Module();

    // The innermost first, since inlined calls share an address. Empty if it has no name.
    [[nodiscard]] std::vector<Frame> frames_at(uint64_t address) const;

    [[nodiscard]] const char *why_no_name() const { return why_no_name_; }

private:
    const char *why_no_name_;
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace cistern::names
