// Blocks as Python objects that other libraries can borrow.
#include <cstring>

#include "block.hpp"
#include "form.hpp"

namespace cistern::python {
namespace {

constexpr const char *out_of_reach = "the host cannot reach device memory; use read, or DLPack";

struct Buffer {
    std::shared_ptr<const Block> block;
    Form form;
};

Buffer view(std::shared_ptr<const Block> block, nb::handle shape, nb::handle dtype) {
    Form form{shape, dtype};
    if (form.bytes <= block->size) return {std::move(block), std::move(form)};
    throw nb::value_error(("that takes " + std::to_string(form.bytes) +
                           " bytes, and the block has " + std::to_string(block->size))
                              .c_str());
}

Buffer bytes_of(const std::shared_ptr<const Block> &block, size_t size) {
    return view(block, nb::int_{size}, nb::str{"uint8"});
}

// Where they come from.

Buffer make(const OpenPool &pool, nb::handle shape, nb::handle dtype) {
    Form form{shape, dtype};
    return {std::make_shared<Block>(pool.place(), form.bytes), std::move(form)};
}

Buffer open_shared(const OpenPool &pool, nb::handle given) {
    const nb::bytes bytes{given};
    cistern_ipc_handle handle;
    if (bytes.size() != sizeof handle)
        throw nb::value_error(
            ("a handle has 256 bytes, not " + std::to_string(bytes.size())).c_str());
    std::memcpy(&handle, bytes.data(), sizeof handle);
    const PlaceRef place = pool.place();
    void *address = nullptr;
    call(cistern_ipc_open, place->pool, &handle, &address);
    const auto block = std::make_shared<const Block>(place, address, Block::Origin::import);
    return bytes_of(block, block->size);
}

nb::list load(const OpenPool &pool, nb::handle given) {
    const std::string path = to_text(given);
    const PlaceRef place = pool.place();
    std::vector<std::pair<uintptr_t, size_t>> saved;
    const auto note = [](const cistern_saved_block *block, void *all) {
        static_cast<decltype(saved) *>(all)->emplace_back(block->address, block->size);
    };
    call(cistern_checkpoint_inspect, path.c_str(), nullptr, note, &saved);
    cistern_relocation *made = nullptr;
    call(cistern_pool_load, place->pool, path.c_str(), nullptr, &made);
    const std::shared_ptr<cistern_relocation> moves{made, cistern_relocation_destroy};
    nb::list buffers;
    for (const auto &[old, size] : saved) {
        void *address = nullptr;
        throw_on_error(cistern_relocate(made, to_pointer(old), &address));
        buffers.append(
            bytes_of(std::make_shared<Block>(place, address, Block::Origin::load), size));
    }
    return buffers;
}

// Their contents.

nb::bytes read(const Buffer &self) {
    nb::bytes contents{nullptr, self.form.bytes};
    self.block->wait_for_default_stream();
    call(cistern_copy, const_cast<void *>(contents.data()), self.block->address, contents.size());
    return contents;
}

void write(const Buffer &self, nb::handle contents) {
    const auto source = nb::steal<nb::bytes>(PyBytes_FromObject(
        nb::isinstance<nb::bytes>(contents) ? contents.ptr() : nb::memoryview{contents}.ptr()));
    if (!source.is_valid()) nb::raise_python_error();
    if (source.size() != self.form.bytes) {
        throw nb::value_error(("the buffer has " + std::to_string(self.form.bytes) +
                               " bytes, not " + std::to_string(source.size()))
                                  .c_str());
    }
    self.block->wait_for_default_stream();
    call(cistern_copy, self.block->address, source.data(), source.size());
}

nb::object label_of(const Buffer &self) {
    std::array<char, 256> label{};
    call(cistern_block_get_label, self.block->address, label.data());
    return from_text(label.data());
}

void record_stream(const Buffer &self, nb::handle stream) {
    call(cistern_record_stream, self.block->address,
         stream.is_none() ? nullptr : to_pointer(nb::cast<uintptr_t>(stream)));
}

nb::bytes export_handle(const Buffer &self) {
    cistern_ipc_handle handle;
    call(cistern_ipc_export, self.block->address, &handle);
    return nb::bytes{&handle, sizeof handle};
}

// Lending them.

// DLPack's type and number.
using Device = std::pair<int, int>;
constexpr Device host{nb::device::cpu::value, 0};

Device device_of(const Block &block) {
    const bool is_managed = block.kind == CISTERN_MEMORY_MANAGED;
    if (block.kind != CISTERN_MEMORY_DEVICE && !is_managed) return host;
    if (block.place->is_of("cuda"))
        return {is_managed ? nb::device::cuda_managed::value : nb::device::cuda::value,
                block.device};
    if (block.place->is_of("hip")) return {nb::device::rocm::value, block.device};
    if (is_managed) return host;
    throw nb::buffer_error(
        (std::string{"DLPack cannot describe the device memory of "} + block.place->info.name)
            .c_str());
}

nb::object lend(nb::handle owner, Device device) {
    const auto &[block, form] = nb::cast<const Buffer &>(owner);
    const nb::dlpack::dtype dtype{static_cast<uint8_t>(form.element->code),
                                  static_cast<uint8_t>(8 * form.element->bytes), 1};
    return nb::ndarray<nb::array_api>{
        block->address, form.extents.size(), form.extents.data(), owner, nullptr,
        dtype,          device.first,        device.second}
        .cast(nb::rv_policy::reference);
}

int lend_to_host(PyObject *self, Py_buffer *view, int flags) noexcept {
    view->obj = nullptr;
    try {
        const auto &[block, form] = *nb::inst_ptr<Buffer>(self);
        if (block->kind == CISTERN_MEMORY_DEVICE) throw nb::buffer_error(out_of_reach);
        if ((flags & PyBUF_ND) != 0) return PyObject_GetBuffer(lend(self, host).ptr(), view, flags);
        return PyBuffer_FillInfo(view, self, block->address, static_cast<Py_ssize_t>(form.bytes), 0,
                                 flags);
    } catch (const std::exception &error) {
        PyErr_SetString(PyExc_BufferError, error.what());
    }
    return -1;
}

nb::object dlpack(nb::handle owner, nb::handle stream, nb::handle max_version, nb::handle dl_device,
                  nb::handle copy) {
    const auto &self = nb::cast<const Buffer &>(owner);
    const nb::object capsule = lend(owner, device_of(*self.block))
                                   .attr("__dlpack__")("max_version"_a = max_version,
                                                       "dl_device"_a = dl_device, "copy"_a = copy);
    // Up to 1, it means the default stream or none.
    if (!stream.is_none() && nb::cast<intptr_t>(stream) > 1) {
        self.block->wait_for_default_stream();
        record_stream(self, stream);
    }
    return capsule;
}

nb::dict cuda_array_interface(const Buffer &self) {
    if (!self.block->place->is_of("cuda"))
        throw nb::attribute_error("__cuda_array_interface__ is for the memory of a cuda pool");
    nb::dict interface;
    interface["version"] = 3;
    interface["shape"] = self.form.shape();
    interface["typestr"] = self.form.element->typestr;
    interface["data"] = nb::make_tuple(
        self.form.bytes == 0 ? 0 : reinterpret_cast<uintptr_t>(self.block->address), false);
    interface["strides"] = nb::none();
    return interface;
}

nb::str text_of(const Buffer &self) {
    return nb::str{"<Buffer {} {} in {} memory>"}.format(
        self.form.shape(), self.form.element->name.data(), name_of(self.block->kind));
}

constexpr const char *description = R"(A dense, row-major array in a pool, from `Pool.buffer`.

It has the buffer protocol, DLPack and `__cuda_array_interface__`, as far as its memory allows.
The memory is freed once it and all its borrowers are gone, behind the work on the default
stream and on those that DLPack named or `record_stream` was given.)";

}  // namespace

void bind_buffer(nb::module_ &module, nb::class_<OpenPool> &pool) {
    static const std::array<PyType_Slot, 2> slots{
        {{Py_bf_getbuffer, reinterpret_cast<void *>(lend_to_host)}, {0, nullptr}}};
    nb::class_<Buffer>(module, "Buffer", description, nb::type_slots(slots.data()),
                       nb::is_weak_referenceable())
        .def_prop_ro(
            "address",
            [](const Buffer &self) { return reinterpret_cast<uintptr_t>(self.block->address); })
        .def_prop_ro("shape", [](const Buffer &self) { return self.form.shape(); })
        .def_prop_ro("dtype", [](const Buffer &self) { return self.form.element->name.data(); })
        .def_prop_ro("nbytes", [](const Buffer &self) { return self.form.bytes; })
        .def_prop_ro("memory", [](const Buffer &self) { return name_of(self.block->kind); })
        .def_prop_rw(
            "label", label_of,
            [](const Buffer &self, nb::handle label) {
                call(cistern_block_set_label, self.block->address, to_text(label).c_str());
            },
            "A name that a save and a load keep.")
        .def(
            "view",
            [](const Buffer &self, nb::handle shape, nb::handle dtype) {
                return view(self.block, shape, dtype);
            },
            "shape"_a, "dtype"_a = "uint8", "The start of the same memory, in another form.")
        .def("read", read, "A copy of the contents, after the default stream's work.")
        .def("write", write, "contents"_a,
             "Replaces the whole contents, after the default stream's work.")
        .def("record_stream", record_stream, "stream"_a.none(),
             "Has the memory outlast the work on another stream than the default one.")
        .def("export", export_handle, "What `Pool.open_shared` takes in another process.")
        .def("__dlpack__", dlpack, nb::kw_only(), "stream"_a = nb::none(),
             "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
        .def("__dlpack_device__",
             [](const Buffer &self) {
                 const auto [type, number] = device_of(*self.block);
                 return nb::make_tuple(type, number);
             })
        .def_prop_ro("__cuda_array_interface__", cuda_array_interface)
        // NumPy asks when the buffer protocol has failed, and would else make an array of objects.
        .def("__array__", [](const Buffer &, const nb::args &,
                             const nb::kwargs &) { throw nb::type_error(out_of_reach); })
        .def("__reduce__",
             [](const Buffer &) {
                 throw nb::type_error(
                     "a buffer cannot be pickled or copied; use read, export or Pool.save");
             })
        .def("__repr__", text_of);
    pool.def("buffer", make, "shape"_a, "dtype"_a = "uint8",
             "A new array whose elements are not set. Any stream may use it.")
        .def("open_shared", open_shared, "handle"_a,
             "The bytes of the whole block that another process has exported, and must keep.")
        .def("load", load, "path"_a,
             "The bytes of each of a file's blocks, which it adds to the pool.");
}

}  // namespace cistern::python
