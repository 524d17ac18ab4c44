#include "common.hpp"

namespace cistern::python {
namespace {

void translate(const std::exception_ptr &thrown, void * /*payload*/) {
    try {
        std::rethrow_exception(thrown);
    } catch (const Error &error) {
        const nb::object raised =
            nb::module_::import_("cistern._errors")
                .attr("error_for")(from_text(error.message()), cistern_status_name(error.status()));
        PyErr_SetObject(raised.type().ptr(), raised.ptr());
    }
}

nb::dict words_of(nb::handle spec) {
    std::vector<std::pair<std::string, std::string>> settings;
    const auto keep = [](const cistern_setting *setting, void *all) {
        static_cast<decltype(settings) *>(all)->emplace_back(setting->key, setting->word);
    };
    throw_on_error(cistern_spec_visit(to_text(spec).c_str(), keep, &settings));
    nb::dict words;
    for (const auto &[key, word] : settings) words[from_text(key)] = from_text(word);
    return words;
}

}  // namespace
}  // namespace cistern::python

NB_MODULE(_native, module) {
    using namespace cistern::python;
    // Other libraries keep its objects until the process is gone.
    nb::set_leak_warnings(false);
    nb::register_exception_translator(translate);
    module.def("words_of", words_of);
    auto pool = bind_pool(module);
    bind_buffer(module, pool);
    bind_libraries(module);
}
