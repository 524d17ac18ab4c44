// The Level Zero face: drivers, devices and contexts.
#include <cstdio>

#include "test/drivers/level_zero/face.hpp"

namespace cistern::gpu::level_zero {
namespace {

// They are the same after a reset, since the loader keeps them.
constexpr Handle npu_driver = 0xd000'0000;
constexpr Handle gpu_driver = 0xd000'0010;
constexpr Handle npu = 0xd100'0000;
constexpr Handle first_gpu = 0xd200'0000;
constexpr Handle gpu_step = 0x100;
constexpr Handle sub_device_step = 0x10;

// Answers a call that takes a count and an array.
template <typename Item, typename Describe>
void list(uint32_t *count, Item *items, size_t total, Describe describe) {
    const bool only_counts = *count == 0 || items == nullptr;
    if (*count == 0 || *count > total) *count = static_cast<uint32_t>(total);
    for (uint32_t index = 0; !only_counts && index < *count; ++index) describe(items[index], index);
}

}  // namespace

Status to_status(Error error) {
    switch (error) {
        case Error::none:
            return Status::success;
        case Error::not_ready:
            return Status::not_ready;
        case Error::out_of_memory:
            return Status::out_of_device_memory;
        case Error::not_initialized:
        case Error::shutting_down:
        case Error::no_device:
            return Status::uninitialized;
        case Error::unsupported:
            return Status::unsupported_feature;
        case Error::unknown:
            return Status::unknown;
        default:
            return Status::invalid_argument;
    }
}

int number_of(Machine &machine, Device device) {
    const Handle number = (handle(device) - first_gpu) / gpu_step;
    require(machine, number < static_cast<Handle>(machine.profile.device_count), "no such GPU");
    return static_cast<int>(number);
}

void require_one_context(Machine &machine, Handle one, Handle other) {
    auto &contexts = State::of(machine).contexts;
    require(machine, contexts.contains(one) && contexts.contains(other), "a stale context");
    require(machine, one == other || !contexts.at(one) || !contexts.at(other),
            "the objects belong to different contexts");
}

extern "C" {

Status zeInit(uint32_t flags) {
    const auto body = [&](Machine &machine) {
        if (flags != 0) machine.violations.note("the flags would hide devices from the program");
        simulated::initialize(machine);
    };
    return Face::simulate(body, simulated::Needs::nothing);
}

// Asking before zeInit is the one way to learn whether it has been called.
Status zeDriverGet(uint32_t *count, DriverHandle *drivers) {
    const auto body = [&](const Machine &machine) {
        if (!machine.initialized) throw Refusal{Error::not_initialized};
        list(count, drivers, 2, [](DriverHandle &driver, uint32_t index) {
            store(&driver, index == 0 ? npu_driver : gpu_driver);
        });
    };
    return Face::simulate(body, simulated::Needs::nothing);
}

Status zeDriverGetExtensionProperties(DriverHandle /*driver*/, uint32_t *count,
                                      Extension *extensions) {
    return Face::simulate([&](const Machine &machine) {
        constexpr std::array names{free_policies_extension, system_memory_extension,
                                   usable_memory_extension};
        const int minor = machine.profile.level_zero_minor;
        const size_t total = minor >= 14 ? names.size() : (minor >= 3 ? 1 : 0);
        list(count, extensions, total, [&](Extension &extension, uint32_t index) {
            (void)std::snprintf(extension.name.data(), extension.name.size(), "%s", names[index]);
            extension.version = 1U << 16;
        });
    });
}

Status zeDeviceGet(DriverHandle driver, uint32_t *count, Device *devices) {
    return Face::simulate([&](const Machine &machine) {
        const bool has_gpus = handle(driver) == gpu_driver;
        list(count, devices, has_gpus ? static_cast<size_t>(machine.profile.device_count) : 1,
             [&](Device &device, uint32_t index) {
                 store(&device, has_gpus ? first_gpu + index * gpu_step : npu);
             });
    });
}

Status zeDeviceGetSubDevices(Device device, uint32_t *count, Device *parts) {
    return Face::simulate([&](Machine &machine) {
        number_of(machine, device);
        list(count, parts, handle(device) % gpu_step == 0 ? 2 : 0,
             [&](Device &part, uint32_t index) {
                 store(&part, handle(device) + (index + 1) * sub_device_step);
             });
    });
}

Status zeDeviceGetProperties(Device device, DeviceProperties *properties) {
    return Face::simulate([&](Machine &machine) {
        typed(machine, properties).device_type =
            handle(device) == npu ? device_type_npu : device_type_gpu;
        if (handle(device) == npu) return;
        const int number = number_of(machine, device);
        properties->flags = machine.profile.integrated ? device_integrated : 0;
        properties->uuid = machine.memory.uuid_of(number);
        properties->largest_allocation_bytes = largest_allocation_bytes;
        const Handle part = handle(device) % gpu_step / sub_device_step;
        constexpr std::array suffixes{"", ".0", ".1"};
        (void)std::snprintf(properties->name.data(), properties->name.size(), "Simulated GPU %d%s",
                            number, suffixes.at(part));
        if (auto *usable = chained<UsableMemory>(properties->next)) {
            require(machine, machine.profile.level_zero_minor >= 14, "an unlisted extension");
            const size_t free_bytes = machine.memory.free_bytes(number);
            usable->bytes =
                free_bytes - std::min(free_bytes, State::of(machine).quirks.kept_bytes(number));
        }
    });
}

Status zeDeviceGetMemoryProperties(Device device, uint32_t *count, MemoryProperties *memories) {
    return Face::simulate([&](Machine &machine) {
        number_of(machine, device);
        list(count, memories, memory_count, [&](MemoryProperties &memory, uint32_t ordinal) {
            typed(machine, &memory).total_bytes = machine.profile.capacity_bytes >> ordinal;
        });
    });
}

Status zeDeviceGetMemoryAccessProperties(Device device, AccessProperties *access) {
    return Face::simulate([&](Machine &machine) {
        number_of(machine, device);
        typed(machine, access).host = access->device = access_read_write;
        access->shared = (machine.profile.managed_memory ? access_read_write : 0) |
                         (machine.profile.concurrent_managed_access ? access_concurrent : 0);
    });
}

// The first group cannot compute, which shows code that takes it for granted.
Status zeDeviceGetCommandQueueGroupProperties(Device device, uint32_t *count,
                                              QueueGroupProperties *groups) {
    return Face::simulate([&](Machine &machine) {
        number_of(machine, device);
        list(count, groups, 2, [&](QueueGroupProperties &group, uint32_t ordinal) {
            typed(machine, &group).flags =
                queue_group_copy | (ordinal == copy_ordinal ? 0 : queue_group_compute);
            group.queue_count = 1;
        });
    });
}

Status zeDevicePciGetPropertiesExt(Device device, PciProperties *properties) {
    return Face::simulate([&](Machine &machine) {
        const int bus = simulated::pci_bus_of(number_of(machine, device));
        properties->address = {0, static_cast<uint32_t>(bus), 0, 0};
    });
}

Status zeDeviceCanAccessPeer(Device accessor, Device owner, uint8_t *reaches) {
    return Face::simulate([&](Machine &machine) {
        const int from = number_of(machine, accessor);
        const int to = number_of(machine, owner);
        *reaches = from == to || machine.can_reach(from, to) ? 1 : 0;
    });
}

// A device and its sub-devices are one here.
Status zeDeviceSynchronize(Device device) {
    return Face::simulate([&](Machine &machine) {
        require_api(machine, 14);
        simulated::Points points;
        for (const auto &[list, state] : State::of(machine).lists) {
            if (state.device == number_of(machine, device))
                points.push_back(tail(machine.streams.queue(list)));
        }
        machine.scheduler.wait(points);
    });
}

Status zeContextCreate(DriverHandle driver, const ContextDescriptor *descriptor, Context *context) {
    return Face::simulate([&](Machine &machine) {
        typed(machine, descriptor);
        require(machine, handle(driver) == gpu_driver, "not the driver of the GPUs");
        store(context, machine.contexts.create(0));
        State::of(machine).contexts[handle(*context)] = caller().observed;
    });
}

Status zeContextDestroy(Context context) {
    return Face::simulate([&](Machine &machine) {
        machine.release_context(handle(context));
        State &state = State::of(machine);
        state.contexts.erase(handle(context));
        const auto owned = [&](const auto &entry) {
            return entry.second.context == handle(context);
        };
        std::erase_if(state.lists, owned);
        std::erase_if(state.holdings, owned);
    });
}

}  // extern "C"

}  // namespace cistern::gpu::level_zero
