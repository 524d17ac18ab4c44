#include <cxxabi.h>
#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <sys/stat.h>

#include <array>
#include <cstdio>
#include <filesystem>
#include <sstream>

#include "src/names/module.hpp"

namespace cistern::names {
namespace {

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CISTERN_LIBDW_MEMBER(name) \
    decltype(&::name) name = reinterpret_cast<decltype(name)>(dlsym(library, #name));
// NOLINTEND(bugprone-macro-parentheses)

// Found at run time, since a compute node or a container may lack what the build's machine had.
struct Libdw {
    void *as_built = dlopen(CISTERN_LIBDW_FOLDER "/libdw.so.1", RTLD_NOW);
    void *library = as_built != nullptr ? as_built : dlopen("libdw.so.1", RTLD_NOW);
    CISTERN_LIBDW_MEMBER(dwarf_attr)
    CISTERN_LIBDW_MEMBER(dwarf_attr_integrate)
    CISTERN_LIBDW_MEMBER(dwarf_child)
    CISTERN_LIBDW_MEMBER(dwarf_filesrc)
    CISTERN_LIBDW_MEMBER(dwarf_formref_die)
    CISTERN_LIBDW_MEMBER(dwarf_formstring)
    CISTERN_LIBDW_MEMBER(dwarf_formudata)
    CISTERN_LIBDW_MEMBER(dwarf_getscopes_die)
    CISTERN_LIBDW_MEMBER(dwarf_getsrc_die)
    CISTERN_LIBDW_MEMBER(dwarf_getsrcfiles)
    CISTERN_LIBDW_MEMBER(dwarf_haspc)
    CISTERN_LIBDW_MEMBER(dwarf_lineno)
    CISTERN_LIBDW_MEMBER(dwarf_linesrc)
    CISTERN_LIBDW_MEMBER(dwarf_siblingof)
    CISTERN_LIBDW_MEMBER(dwarf_tag)
    CISTERN_LIBDW_MEMBER(dwfl_begin)
    CISTERN_LIBDW_MEMBER(dwfl_end)
    CISTERN_LIBDW_MEMBER(dwfl_module_addrname)
    CISTERN_LIBDW_MEMBER(dwfl_module_build_id)
    CISTERN_LIBDW_MEMBER(dwfl_module_nextcu)
    CISTERN_LIBDW_MEMBER(dwfl_offline_section_address)
    CISTERN_LIBDW_MEMBER(dwfl_report_elf)
    CISTERN_LIBDW_MEMBER(dwfl_report_end)
    CISTERN_LIBDW_MEMBER(dwfl_standard_find_debuginfo)
    Dwfl_Callbacks callbacks{nullptr, dwfl_standard_find_debuginfo, dwfl_offline_section_address,
                             nullptr};
};

const Libdw &libdw() {
    static const Libdw found;
    return found;
}

std::string build_id_of(Dwfl_Module *module, const std::string &path) {
    const unsigned char *bytes = nullptr;
    GElf_Addr address = 0;
    const int count = libdw().dwfl_module_build_id(module, &bytes, &address);
    if (struct stat file{}; count <= 0 && stat(path.c_str(), &file) == 0) {
        std::ostringstream stamp;
        stamp << 't' << std::hex << file.st_mtim.tv_sec * 1'000'000'000 + file.st_mtim.tv_nsec;
        return stamp.str();
    }
    std::string text;
    for (int index = 0; index < count; ++index) {
        std::array<char, 3> digits{};
        (void)std::snprintf(digits.data(), digits.size(), "%02x", bytes[index]);
        text += digits.data();
    }
    return text;
}

std::string or_empty(const char *text) {
    return text == nullptr ? "" : text;
}

std::string demangled(const std::string &symbol) {
    const std::unique_ptr<char, decltype(&free)> plain{
        symbol.starts_with("_Z") ? abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr)
                                 : nullptr,
        free};
    std::string name = plain == nullptr ? symbol : plain.get();
    // Less its parameters.
    int depth = 0;
    for (size_t at = name.rfind(')'); at < name.size(); --at) {
        depth += static_cast<int>(name[at] == ')') - static_cast<int>(name[at] == '(');
        if (depth == 0) return at == 0 ? name : name.substr(0, at);
    }
    return name;
}

std::string text_of(Dwarf_Die &entry, unsigned name) {
    Dwarf_Attribute attribute;
    return or_empty(
        libdw().dwarf_formstring(libdw().dwarf_attr_integrate(&entry, name, &attribute)));
}

Dwarf_Word number_of(Dwarf_Die &entry, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;
    libdw().dwarf_formudata(libdw().dwarf_attr(&entry, name, &attribute), &value);
    return value;
}

// As "Solver::", with no template arguments; empty unless the function is a method of a named
// class.
std::string class_of(Dwarf_Die &function) {
    Dwarf_Attribute attribute;
    Dwarf_Die declaration;
    if (libdw().dwarf_formref_die(
            libdw().dwarf_attr_integrate(&function, DW_AT_specification, &attribute),
            &declaration) == nullptr)
        return "";
    Dwarf_Die *found = nullptr;
    if (libdw().dwarf_getscopes_die(&declaration, &found) < 2) return "";
    const std::unique_ptr<Dwarf_Die[], decltype(&free)> scopes{found, free};
    const int tag = libdw().dwarf_tag(&scopes[1]);
    const std::string name = tag == DW_TAG_class_type || tag == DW_TAG_structure_type
                                 ? text_of(scopes[1], DW_AT_name)
                                 : "";
    return name.empty() || name[0] == '<' ? "" : name.substr(0, name.find('<')) + "::";
}

// The functions around an address, the innermost first. dwarf_getscopes misses one that is declared
// inside another, as Fortran's contained procedures are.
bool find_functions(Dwarf_Die &parent, Dwarf_Addr address, std::vector<Dwarf_Die> &found,
                    int depth = 0) {
    constexpr int deepest = 200;
    Dwarf_Die entry;
    for (int end = depth < deepest ? libdw().dwarf_child(&parent, &entry) : 1; end == 0;
         end = libdw().dwarf_siblingof(&entry, &entry)) {
        const int tag = libdw().dwarf_tag(&entry);
        const bool is_around = (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) &&
                               libdw().dwarf_haspc(&entry, address) > 0;
        const bool is_within = find_functions(entry, address, found, depth + 1);
        if (is_around) found.push_back(entry);
        if (is_around || is_within) return true;
    }
    return false;
}

std::vector<Frame> frames_in(Dwarf_Die &unit, Dwarf_Addr address, const std::string &symbol) {
    std::vector<Dwarf_Die> functions;
    find_functions(unit, address, functions);
    Dwarf_Files *files = nullptr;
    libdw().dwarf_getsrcfiles(&unit, &files, nullptr);
    Dwarf_Line *row = libdw().dwarf_getsrc_die(&unit, address);
    Frame next{demangled(symbol), symbol, or_empty(libdw().dwarf_linesrc(row, nullptr, nullptr))};
    libdw().dwarf_lineno(row, &next.line);
    if (functions.empty()) return {next};
    std::vector<Frame> frames;
    for (Dwarf_Die &function : functions) {
        const std::string name = text_of(function, DW_AT_name);
        const std::string linked = text_of(function, DW_AT_linkage_name);
        // An inlined function with no name of the linker's counts as Cistern's only inside
        // Cistern's.
        const bool has_outer_symbol =
            &function == &functions.back() || symbol.find("cistern") != std::string::npos;
        frames.push_back({name.empty() ? demangled(symbol) : class_of(function) + name,
                          linked.empty() ? (has_outer_symbol ? symbol : name) : linked, next.file,
                          next.line});
        next.file = or_empty(
            libdw().dwarf_filesrc(files, number_of(function, DW_AT_call_file), nullptr, nullptr));
        next.line = static_cast<int>(number_of(function, DW_AT_call_line));
    }
    return frames;
}

}  // namespace

struct Module::State {
    std::unique_ptr<Dwfl, decltype(&dwfl_end)> session{nullptr, libdw().dwfl_end};
    Dwfl_Module *module = nullptr;
};

Module::Module(const std::string &path, const std::string &build_id)
    : why_no_name_{"libdw.so.1 is not installed"}, state_{new State} {
    if (libdw().library == nullptr) return;
    why_no_name_ = "its file is gone";
    state_->session.reset(libdw().dwfl_begin(&libdw().callbacks));
    // libdw would ask those servers about each library.
    unsetenv("DEBUGINFOD_URLS");
    std::error_code absent;
    if (state_->session == nullptr || !std::filesystem::is_regular_file(path, absent)) return;
    Dwfl_Module *module =
        libdw().dwfl_report_elf(state_->session.get(), path.c_str(), path.c_str(), -1, 0, true);
    libdw().dwfl_report_end(state_->session.get(), nullptr, nullptr);
    if (module != nullptr && build_id_of(module, path) == build_id) state_->module = module;
    why_no_name_ = state_->module == nullptr ? "its file has changed since" : "stripped";
}

Module::~Module() = default;

// Clang leaves out the index of addresses that libdw's own look-up needs.
std::vector<Frame> Module::frames_at(uint64_t address) const {
    if (state_->module == nullptr) return {};
    const std::string symbol = or_empty(libdw().dwfl_module_addrname(state_->module, address));
    Dwarf_Addr bias = 0;
    for (Dwarf_Die *unit = nullptr;
         (unit = libdw().dwfl_module_nextcu(state_->module, unit, &bias)) != nullptr;) {
        if (libdw().dwarf_haspc(unit, address - bias) > 0)
            return frames_in(*unit, address - bias, symbol);
    }
    if (symbol.empty()) return {};
    return {{demangled(symbol), symbol}};
}

}  // namespace cistern::names
