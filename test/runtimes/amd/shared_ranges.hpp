// Shared virtual memory: the program's own pages, which a GPU reaches at the same address. Their
// attributes are kept and told, but no page moves.
#pragma once

#include <linux/kfd_ioctl.h>

#include "test/runtimes/amd/memory.hpp"

namespace cistern::stand_in {

class SharedRanges {
public:
    explicit SharedRanges(Memory &memory) : memory_{memory} {}

    void set(uint64_t address, uint64_t size, const kfd_ioctl_svm_attribute &attribute);
    void get(uint64_t address, uint64_t size, kfd_ioctl_svm_attribute &attribute);
    // For addresses at which the program has mapped something else.
    void forget(uint64_t address, uint64_t size);

private:
    struct Attributes {
        Attributes() { access.fill(KFD_IOCTL_SVM_ATTR_NO_ACCESS); }
        bool operator==(const Attributes &) const = default;

        uint32_t preferred_location = KFD_IOCTL_SVM_LOCATION_UNDEFINED;
        uint32_t prefetch_location = KFD_IOCTL_SVM_LOCATION_UNDEFINED;
        uint32_t flags = KFD_IOCTL_SVM_FLAG_HOST_ACCESS | KFD_IOCTL_SVM_FLAG_COHERENT;
        std::array<uint32_t, device_count> access{};
    };

    // Calls use(address, size, attributes) on each part of the range, and then joins equal parts.
    template <typename Use>
    void visit(uint64_t address, uint64_t size, Use use);

    Memory &memory_;
    std::map<uint64_t, Attributes> parts_{{0, {}}};  // each holds until the next
};

}  // namespace cistern::stand_in
