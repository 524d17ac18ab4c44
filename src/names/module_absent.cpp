// For a build without libdw.
#include "src/names/module.hpp"

namespace cistern::names {

struct Module::State {};

Module::Module(const std::string & /*path*/, const std::string & /*build_id*/) {}

Module::~Module() = default;

std::vector<Frame> Module::frames_at(uint64_t /*address*/) const {
    return {};
}

}  // namespace cistern::names
