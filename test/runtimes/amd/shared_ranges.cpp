#include "test/runtimes/amd/shared_ranges.hpp"

#include <optional>

namespace cistern::stand_in {
namespace {

size_t index_of(uint32_t gpu_id) {
    return static_cast<size_t>(device_of(gpu_id));
}

// What all the parts of a range have in common.
void agree(std::optional<uint32_t> &common, uint32_t value, uint32_t if_they_differ) {
    common = common.value_or(value) == value ? value : if_they_differ;
}

}  // namespace

template <typename Use>
void SharedRanges::visit(uint64_t address, uint64_t size, Use use) {
    const auto split = [&](uint64_t at) {
        return parts_.emplace(at, std::prev(parts_.upper_bound(at))->second).first;
    };
    const auto first = split(address);
    const auto end = split(address + size);
    for (auto part = first; part != end; ++part)
        use(part->first, std::next(part)->first - part->first, part->second);
    for (auto part = first, stop = std::next(end); part != stop;) {
        const bool repeats = part != parts_.begin() && part->second == std::prev(part)->second;
        part = repeats ? parts_.erase(part) : std::next(part);
    }
}

void SharedRanges::set(uint64_t address, uint64_t size, const kfd_ioctl_svm_attribute &attribute) {
    visit(address, size, [&](uint64_t start, uint64_t bytes, Attributes &part) {
        switch (attribute.type) {
            case KFD_IOCTL_SVM_ATTR_PREFERRED_LOC:
                part.preferred_location = attribute.value;
                break;
            case KFD_IOCTL_SVM_ATTR_PREFETCH_LOC:
                part.prefetch_location = attribute.value;
                break;
            case KFD_IOCTL_SVM_ATTR_SET_FLAGS:
                part.flags |= attribute.value;
                break;
            case KFD_IOCTL_SVM_ATTR_CLR_FLAGS:
                part.flags &= ~attribute.value;
                break;
            case KFD_IOCTL_SVM_ATTR_ACCESS:
            case KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE:
                part.access[index_of(attribute.value)] = attribute.type;
                memory_.space(device_of(attribute.value))
                    .bind(start, {reinterpret_cast<char *>(start), bytes});
                break;
            case KFD_IOCTL_SVM_ATTR_NO_ACCESS:
                part.access[index_of(attribute.value)] = attribute.type;
                memory_.space(device_of(attribute.value)).unbind(start, bytes);
                break;
            case KFD_IOCTL_SVM_ATTR_GRANULARITY:  // of migration
                break;
            default:
                die("setting the attribute %u of shared memory is not modelled", attribute.type);
        }
    });
}

void SharedRanges::get(uint64_t address, uint64_t size, kfd_ioctl_svm_attribute &attribute) {
    std::optional<uint32_t> common;
    visit(address, size, [&](uint64_t, uint64_t, const Attributes &part) {
        switch (attribute.type) {
            case KFD_IOCTL_SVM_ATTR_PREFERRED_LOC:
                return agree(common, part.preferred_location, KFD_IOCTL_SVM_LOCATION_UNDEFINED);
            case KFD_IOCTL_SVM_ATTR_PREFETCH_LOC:
                return agree(common, part.prefetch_location, KFD_IOCTL_SVM_LOCATION_UNDEFINED);
            case KFD_IOCTL_SVM_ATTR_SET_FLAGS:
                return agree(common, part.flags, common.value_or(0) & part.flags);
            case KFD_IOCTL_SVM_ATTR_CLR_FLAGS:
                return agree(common, ~part.flags, common.value_or(0) & ~part.flags);
            case KFD_IOCTL_SVM_ATTR_ACCESS:
                return agree(common, part.access[index_of(attribute.value)],
                             KFD_IOCTL_SVM_ATTR_NO_ACCESS);
            default:
                die("asking for the attribute %u of shared memory is not modelled", attribute.type);
        }
    });
    (attribute.type == KFD_IOCTL_SVM_ATTR_ACCESS ? attribute.type : attribute.value) =
        common.value();
}

void SharedRanges::forget(uint64_t address, uint64_t size) {
    visit(address, size, [&](uint64_t start, uint64_t bytes, Attributes &part) {
        for (int device = 0; device < device_count; ++device) {
            if (part.access[static_cast<size_t>(device)] != KFD_IOCTL_SVM_ATTR_NO_ACCESS)
                memory_.space(device).unbind(start, bytes);
        }
        part = {};
    });
}

}  // namespace cistern::stand_in
