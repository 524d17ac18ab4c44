#include "test/support/gpu.hpp"

#include <filesystem>
#include <stdexcept>

#include "test/support/gpu_cuda.hpp"

namespace cistern::test {

const std::vector<BackendInfo> &backends() {
    // Never destroyed: some tests run code at exit.
    static const auto *const list = new std::vector<BackendInfo>{
        {Backend::simulated_cuda, "SimulatedCuda", "cuda", true, "libsimulated_cuda.so",
         open_cuda_gpu},
        {Backend::real_cuda, "RealCuda", "cuda", false, nullptr, open_cuda_gpu},
    };
    return *list;
}

const BackendInfo &info_of(Backend backend) {
    for (const BackendInfo &info : backends()) {
        if (info.backend == backend) return info;
    }
    throw std::logic_error("a backend is missing from the list");
}

std::vector<std::string> Gpu::violations() {
    return simulation() == nullptr ? std::vector<std::string>{} : simulation()->violations();
}

std::optional<simulated::Hints> Gpu::hints(const void *ptr) {
    if (simulation() == nullptr) return std::nullopt;
    return simulation()->hints(ptr);
}

std::string Gpu::spec(const std::string &keys, int device) const {
    return provider_name() + ":" + std::to_string(device) + (keys.empty() ? "" : ",") + keys +
           spec_suffix();
}

std::unique_ptr<Gpu> open_gpu(Backend backend, const simulated::Profile &profile) {
    return info_of(backend).open(backend, profile);
}

std::string spec_suffix(Backend backend) {
    const char *driver = info_of(backend).driver;
    return driver == nullptr ? "" : ",driver=\"" + simulated_library_path(driver) + "\"";
}

std::string simulated_library_path(const std::string &name) {
    const auto program = std::filesystem::read_symlink("/proc/self/exe");
    return program.parent_path().parent_path() / "lib" / "simulated" / name;
}

}  // namespace cistern::test
