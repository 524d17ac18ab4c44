#include "test/runtimes/intel/built_ins.hpp"

#include <elf.h>
#include <link.h>

#include <charconv>
#include <optional>
#include <vector>

namespace cistern::stand_in {
namespace {

using Text = std::string_view;

// An ELF file for the GPU: each kernel's code in a section, and their arguments as YAML in another.
struct Binary {
    std::map<Text, Text> code;  // by the kernel's name
    Text description;
};

template <typename Record>
Record record_at(const char *bytes) {
    Record record;
    std::memcpy(&record, bytes, sizeof record);
    return record;
}

Binary parse_binary(const char *file) {
    const auto header = record_at<Elf64_Ehdr>(file);
    const auto section = [&](size_t index) {
        return record_at<Elf64_Shdr>(file + header.e_shoff + index * sizeof(Elf64_Shdr));
    };
    constexpr Text code_prefix = ".text.";
    Binary binary;
    for (size_t index = 0; index < header.e_shnum; ++index) {
        const Text name = file + section(header.e_shstrndx).sh_offset + section(index).sh_name;
        const Text contents{file + section(index).sh_offset, section(index).sh_size};
        if (name == ".ze_info") binary.description = contents;
        if (name.starts_with(code_prefix)) binary.code[name.substr(code_prefix.size())] = contents;
    }
    return binary;
}

int collect_binaries(dl_phdr_info *library, size_t /*size*/, void *binaries) {
    if (Text{library->dlpi_name}.find("libze_intel_gpu") == Text::npos) return 0;
    constexpr Text magic = ELFMAG "\2\1";  // 64 bits, little-endian
    constexpr uint16_t intel_graphics = 205;
    for (const auto &segment : std::span{library->dlpi_phdr, library->dlpi_phnum}) {
        if (segment.p_type != PT_LOAD) continue;
        const Text bytes{reinterpret_cast<const char *>(library->dlpi_addr + segment.p_vaddr),
                         segment.p_filesz};
        for (size_t at = bytes.find(magic); at != Text::npos; at = bytes.find(magic, at + 1)) {
            if (record_at<Elf64_Ehdr>(&bytes[at]).e_machine == intel_graphics)
                static_cast<std::vector<Binary> *>(binaries)->push_back(parse_binary(&bytes[at]));
        }
    }
    return 1;
}

// From the opening up to the closing, or else to the end. It is empty if there is no opening.
Text part_of(Text text, Text opening, Text closing) {
    text.remove_prefix(std::min(text.find(opening), text.size()));
    return text.substr(0, text.find(closing, opening.size()));
}

std::optional<size_t> number_of(Text item, Text key) {
    const Text line = part_of(item, key, "\n");
    if (line.empty()) return std::nullopt;
    size_t number = 0;
    std::from_chars(&line[line.find_first_not_of(' ', key.size())], &line.back() + 1, number);
    return number;
}

BuiltIn describe(const Binary &binary, Text name) {
    BuiltIn kernel{std::string{name}, {}};
    Text rest = part_of(binary.description, " " + kernel.name + "\n", "\n  - name:");
    for (Text item; !(item = part_of(rest, "- arg_type:", "- ")).empty();) {
        rest.remove_prefix(static_cast<size_t>(item.end() - rest.begin()));
        const bool is_explicit = item.find("arg_bypointer") != Text::npos ||
                                 item.find("arg_byvalue") != Text::npos ||
                                 item.find("buffer_address") != Text::npos;
        const size_t size = number_of(item, " size:").value_or(0);
        if (!is_explicit || size == 0) continue;
        kernel.arguments.try_emplace(static_cast<int>(number_of(item, " arg_index:").value()),
                                     BuiltIn::Place{number_of(item, " offset:").value(), size});
    }
    return kernel;
}

// A launch may skip the start of a kernel, which loads what the hardware can supply.
bool is_entry_of(Text kernel, Text loaded) {
    constexpr size_t step = 64;
    constexpr size_t longest_skip = 512;
    constexpr size_t shortest_rest = 128;
    for (size_t skip = 0; skip <= longest_skip && skip + shortest_rest < kernel.size();
         skip += step) {
        if (loaded.starts_with(kernel.substr(skip))) return true;
    }
    return false;
}

class Catalogue {
public:
    Catalogue() { dl_iterate_phdr(collect_binaries, &binaries_); }

    const BuiltIn &identify(const std::string &loaded) {
        const std::scoped_lock lock{mutex_};
        if (const auto known = known_.find(loaded); known != known_.end()) return known->second;
        for (const Binary &binary : binaries_) {
            for (const auto &[name, code] : binary.code) {
                if (is_entry_of(code, loaded)) return known_[loaded] = describe(binary, name);
            }
        }
        die("a kernel that is not one of the driver's own cannot run");
    }

private:
    std::mutex mutex_;
    std::vector<Binary> binaries_;
    std::map<std::string, BuiltIn> known_;
};

}  // namespace

const BuiltIn &identify_built_in(const GpuMemory &memory, uint64_t code) {
    // Never destroyed: engines run until the process ends.
    static auto *const catalogue = new Catalogue;
    constexpr size_t longest_kernel_bytes = 4096;
    return catalogue->identify(memory.read_at_most(code, longest_kernel_bytes));
}

}  // namespace cistern::stand_in
