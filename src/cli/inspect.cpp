// cistern inspect: what a checkpoint holds, and whether it is whole.
#include <cistern/migration.h>

#include <array>
#include <cstdio>

#include "src/cli/command.hpp"
#include "src/cli/errors.hpp"
#include "src/cli/json.hpp"
#include "src/cli/memory_kinds.hpp"
#include "src/cli/wording.hpp"

namespace cistern::cli {
namespace {

struct SavedBlock {
    cistern_saved_block facts;
    std::string label;
};

struct Listing {
    cistern_checkpoint_info info{};
    std::vector<SavedBlock> blocks;
    bool is_whole = true;
};

Listing read_listing(const std::string &path) {
    Listing listing;
    listing.info.struct_size = sizeof listing.info;
    const auto note = [](const cistern_saved_block *block, void *data) {
        auto &own = *static_cast<Listing *>(data);
        try {
            own.blocks.push_back({*block, block->label});
        } catch (const std::bad_alloc &) {
            own.is_whole = false;
        }
    };
    const cistern_status status =
        cistern_checkpoint_inspect(path.c_str(), &listing.info, note, &listing);
    if (status != CISTERN_OK && status != CISTERN_OUT_OF_MEMORY)
        throw BadInput(cistern_last_error());
    check(status);
    if (!listing.is_whole) throw Failure("there is no memory to list the blocks");
    return listing;
}

// Addresses are text, since many readers of JSON keep only 53 bits of a number.
Json json_of(const Listing &listing) {
    Json blocks = Json::array();
    for (const auto &[block, label] : listing.blocks) {
        Json &json = blocks.emplace_back(Json{{"address", hexadecimal(block.address)},
                                              {"size", block.size},
                                              {"alignment", block.alignment}});
        if (block.handle != 0) json["handle"] = hexadecimal(block.handle);
        if (!label.empty()) json["label"] = label;
    }
    return {{"format_version", listing.info.version},
            {"memory", kind_name(listing.info.kind)},
            {"data_bytes", listing.info.data_bytes},
            {"blocks", std::move(blocks)}};
}

void run(const Arguments &arguments) {
    const Listing listing = read_listing(arguments.operand);
    if (arguments.options.contains("json")) return print_json(json_of(listing));
    const size_t count = listing.blocks.size();
    if (count != 0)
        std::printf("%-18s %14s %10s  %-18s  %s\n", "address", "bytes", "alignment", "handle",
                    "label");
    for (const auto &[block, label] : listing.blocks) {
        std::printf("%-18s %14zu %10zu  %-18s  %s\n", hexadecimal(block.address).c_str(),
                    block.size, block.alignment,
                    block.handle == 0 ? "-" : hexadecimal(block.handle).c_str(),
                    label.empty() ? "-" : printable(label).c_str());
    }
    std::printf("%s of %s memory in %zu block%s; format version %u; every checksum matches\n",
                bytes_text(listing.info.data_bytes).c_str(), kind_name(listing.info.kind), count,
                count == 1 ? "" : "s", listing.info.version);
}

constexpr std::array options{Option{"json", nullptr, "print JSON instead of a table"}};

}  // namespace

constinit const Command inspect_command{
    "inspect",
    "FILE",
    "Verify a checkpoint, and list its blocks",
    "FILE is one that cistern_pool_save has written. All of it is read.",
    options,
    run};

}  // namespace cistern::cli
