// A report's page: an overview of the job, and then the pools' sections.
#pragma once

#include <map>

#include "src/cli/report/markup.hpp"
#include "src/cli/report/summary.hpp"

namespace cistern::cli {

struct PoolRow {
    size_t file;
    size_t pool;  // its place in the file
    std::optional<replay::RecordedPool> recorded;
    size_t peak_requested_bytes;
    size_t end_bytes;
    size_t failures;
    bool has_section = false;
};

std::string anchor_of(const PoolRow &row);

class Page {
public:
    struct File {
        std::string name;
        std::optional<std::string> stop_reason;
    };

    void add_to_job(const Summary &summary, bool stopped_early);
    [[nodiscard]] std::string title_of(const PoolRow &row) const;
    // It has no script, and refers to nothing outside itself.
    [[nodiscard]] std::string render() const;

    std::vector<File> files;
    std::vector<std::string> unread;  // why each such file was left out
    std::vector<PoolRow> rows;
    Markup sections;

private:
    using Holders = std::map<std::string, Holder>;

    void write_overview(Markup &page) const;

    Holders at_peaks_;
    Holders at_ends_;
};

}  // namespace cistern::cli
