// A SYCL program that knows nothing of Cistern. Given a trace, it plays that three times.
#include <level_zero/ze_api.h>

#include <fstream>
#include <iostream>
#include <map>
#include <sycl/backend.hpp>
#include <sycl/ext/oneapi/backend/level_zero.hpp>
#include <sycl/properties/queue_properties.hpp>
#include <sycl/queue.hpp>
#include <sycl/usm.hpp>

namespace {

constexpr size_t size = 3000000;

void compute(sycl::queue &queue) {
    auto *host = sycl::malloc_host<unsigned char>(size, queue);
    auto *shared = sycl::malloc_shared<unsigned char>(size, queue);
    for (int round = 0; round < 24; ++round) {
        auto *block = sycl::malloc_device<unsigned char>(size, queue);
        void *aligned = sycl::aligned_alloc_device(4096, 100, queue);
        queue.memset(block, round, size).wait();
        queue.memset(aligned, 99, 100).wait();
        queue.memcpy(host, block, size).wait();
        std::cout << int{host[0]} << ' ' << int{host[size - 1]} << ' '
                  << reinterpret_cast<uintptr_t>(aligned) % 4096 << ' '
                  << (sycl::get_pointer_type(block + 5, queue.get_context()) ==
                      sycl::usm::alloc::device)
                  << '\n';
        sycl::free(block, queue);
        sycl::free(aligned, queue);
    }
    std::cout << (sycl::malloc_device(size_t{1} << 50, queue) == nullptr) << '\n';
    sycl::free(shared, queue);
    sycl::free(host, queue);
}

// SYCL does not promise it, but the free of a large block waits for the work that uses it.
void free_too_early(const sycl::device &device) {
    constexpr size_t large_size = size_t{64} << 20;
    sycl::queue queue{device, sycl::property::queue::in_order{}};
    auto *host = sycl::malloc_host<unsigned char>(large_size, queue);
    for (int round = 1; round < 4; ++round) {
        auto *block = sycl::malloc_device<unsigned char>(large_size, queue);
        queue.memset(block, round, large_size);
        queue.memcpy(host, block, large_size);
        sycl::free(block, queue);
        std::cout << int{host[large_size - 1]} << '\n';
        queue.wait();
    }
    sycl::free(host, queue);
}

// A free must return although some work waits for the same thread.
void free_beside_held_work(sycl::queue &queue) {
    constexpr auto backend = sycl::backend::ext_oneapi_level_zero;
    const ze_event_pool_desc_t events_wanted{.stype = ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
                                             .flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
                                             .count = 1};
    const ze_event_desc_t gate_wanted{.stype = ZE_STRUCTURE_TYPE_EVENT_DESC};
    ze_event_pool_handle_t events = nullptr;
    ze_event_handle_t gate = nullptr;
    zeInit(0);
    zeEventPoolCreate(sycl::get_native<backend>(queue.get_context()), &events_wanted, 0, nullptr,
                      &events);
    zeEventCreate(events, &gate_wanted, &gate);
    void *unused = sycl::malloc_device(3 * size, queue);
    auto *host = sycl::malloc_host<unsigned char>(1, queue);
    queue.memset(host, 7, 1,
                 sycl::make_event<backend>({gate, sycl::ext::oneapi::level_zero::ownership::keep},
                                           queue.get_context()));
    sycl::free(unused, queue);
    zeEventHostSignal(gate);
    queue.wait();
    std::cout << int{*host} << '\n';
    sycl::free(host, queue);
}

void play(const sycl::queue &queue, const char *path) {
    std::map<std::string, void *> live;
    std::ifstream file{path};
    for (std::string action, name, bytes, rest;
         std::getline(file, action, ',') && std::getline(file, name, ',') &&
         std::getline(file, bytes, ',') && std::getline(file, rest);) {
        if (action == "allocate" &&
            (live[name] = sycl::malloc_device(std::stoull(bytes), queue)) == nullptr)
            throw std::runtime_error("out of memory");
        if (action == "free") sycl::free(live.extract(name).mapped(), queue);
    }
    for (const auto &[name, block] : live) sycl::free(block, queue);
}

}  // namespace

int main(int argc, char **argv) try {
    sycl::queue queue{sycl::gpu_selector_v};
    if (argc == 1) {
        compute(queue);
        free_beside_held_work(queue);
        free_too_early(queue.get_device());
    }
    for (int pass = 0; argc == 2 && pass < 3; ++pass) play(queue, argv[1]);
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
