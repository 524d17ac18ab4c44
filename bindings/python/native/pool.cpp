// What is done to a pool as a whole.
#include "common.hpp"

namespace cistern::python {
namespace {

nb::tuple figures_of(const OpenPool &self) {
    cistern_stats stats{sizeof stats};
    call(cistern_pool_stats, self.place()->pool, &stats);
    return nb::make_tuple(
        stats.live_blocks, stats.live_bytes, stats.held_bytes, stats.peak_held_bytes,
        stats.limit_bytes == SIZE_MAX ? nb::none() : nb::cast(stats.limit_bytes), stats.moved_pages,
        stats.suspended_bytes, stats.imported_bytes, stats.peak_live_bytes);
}

nb::object json_of(const OpenPool &self) {
    std::string json;
    const auto keep = [](const char *text, void *kept) {
        *static_cast<std::string *>(kept) = text;
    };
    call(cistern_pool_json, self.place()->pool, keep, &json);
    return from_text(json);
}

template <auto Function>
void on_pool(const OpenPool &self) {
    call(Function, self.place()->pool);
}

template <auto Function>
void with_options(const OpenPool &self, nb::handle options) {
    call(Function, self.place()->pool, to_text(options).c_str());
}

}  // namespace

nb::class_<OpenPool> bind_pool(nb::module_ &module) {
    return nb::class_<OpenPool>(module, "OpenPool")
        .def("__init__",
             [](OpenPool *self, nb::handle spec) {
                 new (self) OpenPool{std::make_shared<Place>(to_text(spec))};
             })
        .def_prop_ro(
            "handle",
            [](const OpenPool &self) { return reinterpret_cast<uintptr_t>(self.place()->pool); },
            "The `cistern_pool *`, for native code.")
        .def("_origin",
             [](const OpenPool &self) {
                 return nb::make_tuple(self.place()->info.name, name_of(self.place()->info.kind));
             })
        .def("_figures", figures_of)
        .def("_json", json_of)
        .def("_close", [](OpenPool &self) { self.open.reset(); })
        .def("reset_peaks", on_pool<cistern_pool_reset_peaks>,
             "Starts both peaks anew, from what is live and held now.")
        .def("verify", on_pool<cistern_pool_verify>,
             "With debug=on: raises an Error if a block was overrun, or written after its free.")
        .def(
            "set_limit",
            [](const OpenPool &self, nb::handle bytes) {
                call(cistern_pool_set_limit, self.place()->pool,
                     bytes.is_none() ? SIZE_MAX : to_size(bytes));
            },
            "limit_bytes"_a.none(), "Changes the cap on held bytes; None lifts it.")
        .def(
            "trim",
            [](const OpenPool &self, nb::handle bytes) {
                call(cistern_pool_trim, self.place()->pool, to_size(bytes));
            },
            "keep_bytes"_a = 0, "Gives idle memory back.")
        .def("suspend", with_options<cistern_pool_suspend>, "options"_a = "",
             "Gives all memory back, and keeps the addresses. 'contents=drop' keeps no data.")
        .def("resume", with_options<cistern_pool_resume>, "options"_a = "")
        .def(
            "save",
            [](const OpenPool &self, nb::handle path) {
                call(cistern_pool_save, self.place()->pool, to_text(path).c_str(), nullptr);
            },
            "path"_a, "Writes every live block, with its label, to a file.");
}

}  // namespace cistern::python
