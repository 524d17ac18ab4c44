// What the adapters for CuPy, Numba and PyTorch need.
#include <dlfcn.h>

#include "common.hpp"

namespace cistern::python {
namespace {

// It keeps its stream and its pool alive, and is freed in that stream's order; with no stream, at
// once.
class Allocation {
public:
    Allocation(const OpenPool &pool, size_t size, nb::object stream)
        : place_{pool.place()}, stream_{std::move(stream)} {
        size = std::max<size_t>(size, 1);
        if (stream_.is_none()) {
            call(cistern_alloc, place_->pool, size, size_t{0}, &address_);
        } else {
            static const nb::handle ptr = PyUnicode_InternFromString("ptr");
            handle_ = to_pointer(nb::cast<uintptr_t>(stream_.attr(ptr)));
            call(cistern_alloc_async, place_->pool, size, size_t{0}, handle_, &address_);
        }
    }
    Allocation(const Allocation &) = delete;
    Allocation &operator=(const Allocation &) = delete;

    ~Allocation() {
        // This may be another thread, and the default stream comes after every thread's own.
        constexpr uintptr_t per_thread_stream = 2;
        void *stream = handle_ == to_pointer(per_thread_stream) ? nullptr : handle_;
        give_back([&, has_stream = !stream_.is_none()] {
            has_stream ? cistern_free_async(address_, stream) : cistern_free(address_);
        });
    }

    [[nodiscard]] uintptr_t address() const { return reinterpret_cast<uintptr_t>(address_); }

private:
    PlaceRef place_;
    nb::object stream_;
    void *handle_ = nullptr;
    void *address_ = nullptr;
};

// cuda is the module cupy.cuda, and shared is cistern._shared. make_room(pool, size, error) is
// called with None before the second try, and must raise after that.
nb::object cupy_allocator(nb::handle cuda, nb::handle shared, const nb::object &make_room) {
    const nb::object device_now = cuda.attr("runtime").attr("getDevice");
    const nb::object stream_now = cuda.attr("get_current_stream");
    const nb::object memory = cuda.attr("UnownedMemory");
    const nb::object pointer = cuda.attr("MemoryPointer");
    const nb::object pool_for = shared.attr("pool_for");
    const nb::object scope = shared.attr("scope");
    const nb::object pools = shared.attr("pools");
    const nb::object scopes_pool = nb::steal(PyUnicode_InternFromString("pool"));
    const nb::object device_count = cuda.attr("runtime").attr("getDeviceCount");
    // Counting starts the driver, so it is left to the first allocation.
    const auto known_count = std::make_shared<int>(0);
    return nb::cpp_function([=](nb::handle size) {
        if (*known_count == 0) *known_count = nb::cast<int>(device_count());
        const nb::object device = *known_count == 1 ? nb::int_{0} : device_now();
        // A call of pool_for would take as long as the allocation.
        PyObject *usual = nb::getattr(scope, scopes_pool).is_none()
                              ? PyDict_GetItem(pools.ptr(), device.ptr())
                              : nullptr;
        const nb::object pool = usual != nullptr ? nb::borrow(usual) : pool_for(device);
        for (bool is_last_try = false;; is_last_try = true) {
            try {
                auto *block = new Allocation{nb::cast<const OpenPool &>(pool), to_size(size),
                                             stream_now(device)};
                const nb::capsule owner{
                    block, [](void *own) noexcept { delete static_cast<Allocation *>(own); }};
                return pointer(memory(block->address(), size, owner, device), 0);
            } catch (const OutOfMemory &error) {
                make_room(pool, size, is_last_try ? from_text(error.message()) : nb::none());
            }
        }
    });
}

// The library that cistern.torch has compiled. It stays loaded.
class TorchLayer {
public:
    explicit TorchLayer(nb::handle path) : library_{dlopen(to_text(path).c_str(), RTLD_NOW)} {
        if (library_ == nullptr)
            throw std::runtime_error{std::string{"cannot load Cistern's layer for PyTorch: "} +
                                     dlerror()};
    }

    [[nodiscard]] bool install(nb::handle pattern, nb::handle mark) const {
        return find<bool(const char *, const char *)>("cistern_torch_install")(
            to_text(pattern).c_str(), to_text(mark).c_str());
    }

    void tell(const char *function, uintptr_t pool) const {
        const Released released;
        find<void(void *)>(function)(to_pointer(pool));
    }

private:
    template <typename Function>
    Function *find(const char *name) const {
        return reinterpret_cast<Function *>(dlsym(library_, name));
    }

    void *library_;
};

}  // namespace

void bind_libraries(nb::module_ &module) {
    nb::class_<Allocation>(module, "Allocation")
        .def("__init__",
             [](Allocation *self, const OpenPool &pool, nb::handle size) {
                 new (self) Allocation{pool, to_size(size), nb::none()};
             })
        .def_prop_ro("address", &Allocation::address);
    module.def("cupy_allocator", cupy_allocator);
    nb::class_<TorchLayer>(module, "TorchLayer")
        .def(nb::init<nb::handle>())
        .def("install", &TorchLayer::install)
        .def("use",
             [](const TorchLayer &self, uintptr_t pool) { self.tell("cistern_torch_use", pool); })
        .def("forget", [](const TorchLayer &self, uintptr_t pool) {
            self.tell("cistern_torch_forget", pool);
        });
}

}  // namespace cistern::python
