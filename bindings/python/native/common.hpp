// What the parts of the module cistern._native share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <unistd.h>

#include <cistern/cistern.hpp>

namespace cistern::python {

namespace nb = nanobind;
using namespace nb::literals;

// An index that is not negative. One that is too large for any memory becomes SIZE_MAX.
inline size_t to_size(nb::handle value) {
    const Py_ssize_t size = PyNumber_AsSsize_t(value.ptr(), nullptr);
    if (size == -1 && PyErr_Occurred() != nullptr) nb::raise_python_error();
    if (size < 0) throw nb::value_error(("a size cannot be " + std::to_string(size)).c_str());
    return size == PY_SSIZE_T_MAX ? SIZE_MAX : static_cast<size_t>(size);
}

// A string or a path.
inline std::string to_text(nb::handle value) {
    PyObject *encoded = nullptr;
    if (PyUnicode_FSConverter(value.ptr(), static_cast<void *>(&encoded)) == 0)
        nb::raise_python_error();
    return nb::steal<nb::bytes>(encoded).c_str();
}

inline nb::object from_text(std::string_view text) {
    PyObject *decoded =
        PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace");
    if (decoded == nullptr) nb::raise_python_error();
    return nb::steal(decoded);
}

inline void *to_pointer(uintptr_t address) {
    return reinterpret_cast<void *>(address);
}

// While it lasts, other threads have the interpreter.
class Released {
public:
    Released() = default;
    Released(const Released &) = delete;
    Released &operator=(const Released &) = delete;

    // An ending Python unwinds a daemon thread here, which would abort the process.
    ~Released() {
        try {
            PyEval_RestoreThread(thread_);
        } catch (...) {
            for (;;) pause();
        }
    }

private:
    PyThreadState *thread_ = PyEval_SaveThread();
};

// Any call may wait for the device, and the device for a callback that needs the interpreter.
template <typename Function, typename... Arguments>
void call(Function function, Arguments... arguments) {
    const Released released;
    throw_on_error(function(arguments...));
}

// The same in a destructor. Once Python is ending the driver may be gone, and nothing is given
// back.
template <typename Step>
void give_back(Step step) noexcept {
    if (Py_IsInitialized() == 0) return;
    const Released released;
    step();
}

// One reference to a pool, which its blocks share. It must go on a thread that has the interpreter.
class Place {
public:
    explicit Place(const std::string &spec) {
        call(cistern_pool_open, spec.c_str(), &pool);
        cistern_provider_describe(cistern_pool_provider(pool), &info);
    }
    Place(const Place &) = delete;
    Place &operator=(const Place &) = delete;
    ~Place() {
        give_back([this] { cistern_pool_close(pool); });
    }

    [[nodiscard]] bool is_of(std::string_view provider) const {
        const std::string_view name = info.name;
        return name.substr(0, name.find(':')) == provider;
    }

    cistern_pool *pool = nullptr;
    cistern_provider_info info{sizeof info};
};

using PlaceRef = std::shared_ptr<const Place>;

// The base of cistern.Pool.
struct OpenPool {
    // A copy, since another thread may close the pool during a call.
    [[nodiscard]] PlaceRef place() const {
        if (open == nullptr) throw nb::value_error("the pool is closed");
        return open;
    }

    PlaceRef open;
};

inline const char *name_of(cistern_memory_kind kind) {
    constexpr std::array names{"unknown", "host", "pinned", "device", "managed"};
    return names.at(kind);
}

nb::class_<OpenPool> bind_pool(nb::module_ &module);
void bind_buffer(nb::module_ &module, nb::class_<OpenPool> &pool);
void bind_libraries(nb::module_ &module);

}  // namespace cistern::python
