// The ioctls of /dev/kfd. Each returns 0 or an errno.
#include <cerrno>

#include "test/runtimes/amd/driver.hpp"

namespace cistern::stand_in {
namespace {

int get_version(Driver & /*driver*/, kfd_ioctl_get_version_args &args) {
    args = {.major_version = 1, .minor_version = 16};
    return 0;
}

int get_apertures(Driver & /*driver*/, kfd_ioctl_get_process_apertures_new_args &args) {
    constexpr uint64_t local_base = uint64_t{1} << 48;
    constexpr uint64_t scratch_base = uint64_t{2} << 48;
    auto *apertures =
        reinterpret_cast<kfd_process_device_apertures *>(args.kfd_process_device_apertures_ptr);
    args.num_of_nodes = device_count;
    for (int device = 0; apertures != nullptr && device < device_count; ++device) {
        apertures[device] = {.lds_base = local_base,
                             .lds_limit = local_base + UINT32_MAX,
                             .scratch_base = scratch_base,
                             .scratch_limit = scratch_base + UINT32_MAX,
                             .gpuvm_base = 0x10000,
                             .gpuvm_limit = (uint64_t{1} << 47) - 1,
                             .gpu_id = gpu_id_of(device),
                             .pad = 0};
    }
    return 0;
}

int get_clocks(Driver & /*driver*/, kfd_ioctl_get_clock_counters_args &args) {
    args.gpu_clock_counter = gpu_ticks();
    args.cpu_clock_counter = args.system_clock_counter = now_ns();
    args.system_clock_freq = std::nano::den;
    return 0;
}

// A negative mode asks. With XNACK a GPU would fault pages in, which is not modelled.
int set_xnack_mode(Driver & /*driver*/, kfd_ioctl_set_xnack_mode_args &args) {
    if (args.xnack_enabled > 0) return EPERM;
    args.xnack_enabled = 0;
    return 0;
}

int get_available(Driver &driver, kfd_ioctl_get_available_memory_args &args) {
    args.available = driver.memory.available_bytes(device_of(args.gpu_id));
    return 0;
}

int allocate(Driver &driver, kfd_ioctl_alloc_memory_of_gpu_args &args) {
    const uint64_t size = whole_pages(args.size);
    Allocation allocation{
        {reinterpret_cast<char *>(args.mmap_offset), size}, nullptr, args.va_addr};
    if ((args.flags & KFD_IOC_ALLOC_MEM_FLAGS_USERPTR) == 0) {
        allocation.buffer = driver.memory.create(device_of(args.gpu_id), args.flags, size);
        if (allocation.buffer == nullptr) return ENOMEM;
        allocation.bytes = allocation.buffer->data();
    } else if (size > host_bytes) {
        return ENOMEM;
    }
    args.handle = driver.memory.add(allocation);
    args.mmap_offset = args.handle << Memory::handle_shift;
    return 0;
}

int release(Driver &driver, kfd_ioctl_free_memory_of_gpu_args &args) {
    return driver.memory.remove(args.handle) ? 0 : EINVAL;
}

template <typename Arguments, typename Change>
int change_each_space(Driver &driver, Arguments &args, Change change) {
    const Allocation *allocation = driver.memory.find(args.handle);
    if (allocation == nullptr) return EINVAL;
    const auto *gpu_ids = reinterpret_cast<const uint32_t *>(args.device_ids_array_ptr);
    for (; args.n_success < args.n_devices; ++args.n_success)
        change(driver.memory.space(device_of(gpu_ids[args.n_success])), *allocation);
    return 0;
}

int map(Driver &driver, kfd_ioctl_map_memory_to_gpu_args &args) {
    return change_each_space(driver, args, [](AddressSpace &space, const Allocation &allocation) {
        space.bind(allocation.address, allocation.bytes, allocation.buffer);
    });
}

int unmap(Driver &driver, kfd_ioctl_unmap_memory_from_gpu_args &args) {
    return change_each_space(driver, args, [](AddressSpace &space, const Allocation &allocation) {
        space.unbind(allocation.address, allocation.bytes.size());
    });
}

int control_shared_range(Driver &driver, kfd_ioctl_svm_args &args) {
    if (args.size == 0 || (args.start_addr | args.size) % page_bytes != 0) return EINVAL;
    for (kfd_ioctl_svm_attribute &attribute : std::span{+args.attrs, args.nattr}) {
        if (args.op == KFD_IOCTL_SVM_OP_SET_ATTR) {
            driver.shared_ranges.set(args.start_addr, args.size, attribute);
        } else {
            driver.shared_ranges.get(args.start_addr, args.size, attribute);
        }
    }
    return 0;
}

int export_dma_buf(Driver &driver, kfd_ioctl_export_dmabuf_args &args) {
    const Allocation *allocation = driver.memory.find(args.handle);
    if (allocation == nullptr || allocation->buffer == nullptr) return EINVAL;
    args.dmabuf_fd = static_cast<uint32_t>(allocation->buffer->export_file());
    return 0;
}

int describe_dma_buf(Driver &driver, kfd_ioctl_get_dmabuf_info_args &args) {
    const auto buffer = driver.memory.import(static_cast<int>(args.dmabuf_fd));
    if (buffer == nullptr) return EINVAL;
    args.size = buffer->data().size();
    args.gpu_id = gpu_id_of(buffer->label().device);
    args.flags =
        buffer->label().flags & (KFD_IOC_ALLOC_MEM_FLAGS_VRAM | KFD_IOC_ALLOC_MEM_FLAGS_GTT);
    args.metadata_size = 0;
    return 0;
}

int import_dma_buf(Driver &driver, kfd_ioctl_import_dmabuf_args &args) {
    const auto buffer = driver.memory.import(static_cast<int>(args.dmabuf_fd));
    if (buffer == nullptr) return EINVAL;
    args.handle = driver.memory.add({buffer->data(), buffer, args.va_addr});
    return 0;
}

int create_event(Driver &driver, kfd_ioctl_create_event_args &args) {
    args.event_trigger_data = args.event_id = ++driver.last_event_id;
    args.event_slot_index = args.event_id % KFD_SIGNAL_EVENT_LIMIT;
    args.event_page_offset = 1;  // 0 would mean that there is no such page
    return 0;
}

int create_queue(Driver &driver, kfd_ioctl_create_queue_args &args) {
    if (args.queue_type == KFD_IOC_QUEUE_TYPE_COMPUTE)
        die("a queue of PM4 packets is not modelled");
    const auto position_at = [](uint64_t address) {
        return std::atomic_ref{*reinterpret_cast<uint64_t *>(address)};
    };
    args.queue_id = driver.add_queue(
        {args.queue_type == KFD_IOC_QUEUE_TYPE_COMPUTE_AQL ? run_compute_packet : run_copy_packet,
         driver.memory.space(device_of(args.gpu_id)), args.ring_base_address, args.ring_size,
         position_at(args.read_pointer_address), position_at(args.write_pointer_address)});
    args.doorbell_offset = args.queue_id * sizeof(uint64_t) % page_bytes;
    return 0;
}

int destroy_queue(Driver &driver, kfd_ioctl_destroy_queue_args &args) {
    driver.remove_queue(args.queue_id);
    return 0;
}

// The runtime takes a timeout for a reason to look again, so no event's state is kept.
int wait_for_events(kfd_ioctl_wait_events_args &args) {
    interrupts().wait(args.timeout);
    args.wait_result = KFD_IOC_WAIT_RESULT_TIMEOUT;
    return 0;
}

template <typename Arguments>
int locked(int (*handle)(Driver &, Arguments &), void *arguments) {
    return handle(*LockedDriver{}, *static_cast<Arguments *>(arguments));
}

}  // namespace

// The size in a request differs between releases, so only its number counts.
int control_kfd(unsigned long request, void *arguments) {
    switch (_IOC_NR(request)) {
        case _IOC_NR(AMDKFD_IOC_GET_VERSION):
            return locked(get_version, arguments);
        case _IOC_NR(AMDKFD_IOC_GET_PROCESS_APERTURES_NEW):
            return locked(get_apertures, arguments);
        case _IOC_NR(AMDKFD_IOC_GET_CLOCK_COUNTERS):
            return locked(get_clocks, arguments);
        case _IOC_NR(AMDKFD_IOC_SET_XNACK_MODE):
            return locked(set_xnack_mode, arguments);
        case _IOC_NR(AMDKFD_IOC_AVAILABLE_MEMORY):
            return locked(get_available, arguments);
        case _IOC_NR(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU):
            return locked(allocate, arguments);
        case _IOC_NR(AMDKFD_IOC_FREE_MEMORY_OF_GPU):
            return locked(release, arguments);
        case _IOC_NR(AMDKFD_IOC_MAP_MEMORY_TO_GPU):
            return locked(map, arguments);
        case _IOC_NR(AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU):
            return locked(unmap, arguments);
        case _IOC_NR(AMDKFD_IOC_SVM):
            return locked(control_shared_range, arguments);
        case _IOC_NR(AMDKFD_IOC_EXPORT_DMABUF):
            return locked(export_dma_buf, arguments);
        case _IOC_NR(AMDKFD_IOC_GET_DMABUF_INFO):
            return locked(describe_dma_buf, arguments);
        case _IOC_NR(AMDKFD_IOC_IMPORT_DMABUF):
            return locked(import_dma_buf, arguments);
        case _IOC_NR(AMDKFD_IOC_CREATE_QUEUE):
            return locked(create_queue, arguments);
        case _IOC_NR(AMDKFD_IOC_DESTROY_QUEUE):
            return locked(destroy_queue, arguments);
        case _IOC_NR(AMDKFD_IOC_CREATE_EVENT):
            return locked(create_event, arguments);
        case _IOC_NR(AMDKFD_IOC_WAIT_EVENTS):
            return wait_for_events(*static_cast<kfd_ioctl_wait_events_args *>(arguments));
        case _IOC_NR(AMDKFD_IOC_SET_EVENT):
            interrupts().raise();
            return 0;
        // These set up what does not exist here.
        case _IOC_NR(AMDKFD_IOC_ACQUIRE_VM):
        case _IOC_NR(AMDKFD_IOC_SET_MEMORY_POLICY):
        case _IOC_NR(AMDKFD_IOC_DESTROY_EVENT):
        case _IOC_NR(AMDKFD_IOC_RESET_EVENT):
        case _IOC_NR(AMDKFD_IOC_SET_SCRATCH_BACKING_VA):
        case _IOC_NR(AMDKFD_IOC_SET_TRAP_HANDLER):
        case _IOC_NR(AMDKFD_IOC_UPDATE_QUEUE):
        case _IOC_NR(AMDKFD_IOC_SET_CU_MASK):
        case _IOC_NR(AMDKFD_IOC_RUNTIME_ENABLE):
        case _IOC_NR(AMDKFD_IOC_GET_TILE_CONFIG):
            return 0;
        default:
            die("amdkfd's ioctl %#lx is not modelled", _IOC_NR(request));
    }
}

}  // namespace cistern::stand_in
