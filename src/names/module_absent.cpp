// For a build without libdw.
#include "src/names/module.hpp"

namespace cistern::names {

struct Module::State {};

Module::Module(const std::string & /*path*/, const std::string & /*build_id*/)
    : why_no_name_{"Cistern was built without libdw"} {}

Module::~Module() = default;

std::vector<Frame> Module::frames_at(uint64_t /*address*/) const {
    return {};
}

}  // namespace cistern::names
