#include "test/support/gpu.hpp"

#include <filesystem>

#include "test/support/gpu_cuda.hpp"

namespace cistern::test {

std::vector<std::string> Gpu::violations() {
    return simulation() == nullptr ? std::vector<std::string>{} : simulation()->violations();
}

std::string Gpu::spec(const std::string &keys, int device) const {
    return provider_name() + ":" + std::to_string(device) + (keys.empty() ? "" : ",") + keys +
           spec_suffix();
}

std::unique_ptr<Gpu> open_gpu(Backend backend, const simulated::Profile &profile) {
    return open_cuda_gpu(backend, profile);
}

std::string spec_suffix(Backend backend) {
    return backend == Backend::real_cuda ? "" : ",driver=\"" + simulated_library_path() + "\"";
}

std::string simulated_library_path(const std::string &name) {
    const auto program = std::filesystem::read_symlink("/proc/self/exe");
    return program.parent_path().parent_path() / "lib" / "simulated" / name;
}

}  // namespace cistern::test
