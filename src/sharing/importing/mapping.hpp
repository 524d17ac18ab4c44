// Another process's share, mapped through a provider.
#pragma once

#include "src/core/provider/provider.hpp"
#include "src/sharing/importing/client.hpp"
#include "src/support/immovable.hpp"

namespace cistern::sharing {

struct ExporterFiles {
    platform::Descriptor table;
    platform::Descriptor door;
};

class Mapping : support::Immovable {
public:
    explicit Mapping(cistern_provider &provider) : provider_{core::retain(provider)} {}
    ~Mapping() { close(); }

    // Maps all of it. It throws Error.
    ExporterFiles open(const Handle &handle, uint64_t timeout_ms);
    void close();

    // Where the share's first byte is.
    [[nodiscard]] uintptr_t base() const { return reinterpret_cast<uintptr_t>(base_) + offset_; }
    [[nodiscard]] int32_t device() const { return device_; }
    // The exporter is this process, and the addresses are its own.
    [[nodiscard]] bool is_in_place() const { return form_ == Form::in_place; }

    // A forked child gets a mapping of files only if it is lent for that fork. Else it would keep
    // the exporter's memory, unknown to all. Any other mapping is as its provider has it.
    [[nodiscard]] bool is_of_files() const { return is_of_files_; }
    bool set_lent(bool is_lent);
    // In a forked child that did not get it. The addresses of one that is open stay out of use.
    void lose(bool is_open);

private:
    enum class Form : uint8_t { none, pages, segment, in_place };

    void check_reach(const ShareFacts &share);
    void open_segment(const ShareFacts &share, const cistern_ticket &ticket);
    void map_page(const ShareFacts &share, const cistern_ticket &ticket);

    const core::ProviderReference provider_;
    Form form_ = Form::none;
    bool is_of_files_ = false;
    char *base_ = nullptr;
    size_t size_ = 0;
    size_t offset_ = 0;
    int32_t device_ = -1;
    std::vector<size_t> page_sizes_;  // of those that are mapped
    size_t mapped_bytes_ = 0;
};

}  // namespace cistern::sharing
