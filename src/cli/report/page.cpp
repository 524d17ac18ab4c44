#include "src/cli/report/page.hpp"

#include "src/cli/report/style.hpp"
#include "src/cli/report/tables.hpp"

namespace cistern::cli {
namespace {

constexpr size_t listed_in_job = 20;
constexpr size_t most_rows = 4096;

void write_job_holders(Markup &page, const char *heading,
                       const std::map<std::string, Holder> &by_name) {
    std::vector<Holder> holders;
    size_t total_bytes = 0;
    for (const auto &[name, holder] : by_name) {
        holders.push_back(holder);
        total_bytes += holder.bytes;
    }
    if (holders.empty()) return;
    std::ranges::stable_sort(holders, std::greater{}, &Holder::bytes);
    Markup rows;
    for (const Holder &holder : largest_of(holders, listed_in_job))
        rows.add("<tr class=\"c7\"><td>{}</td><td>{}</td><td>{}</td><td>{}</td></tr>\n",
                 {name_of(holder), grouped(holder.blocks), bytes(holder.bytes),
                  share(holder.bytes, total_bytes)});
    page.add("<h3>{}</h3>", {heading});
    write_table(page, {"Label or call site", "Blocks", "Size", "Share"}, rows);
}

}  // namespace

std::string anchor_of(const PoolRow &row) {
    return "pool" + std::to_string(row.file) + "-" + std::to_string(row.pool);
}

void Page::add_to_job(const Summary &summary, bool stopped_early) {
    const auto add = [](Holders &sums, const Snapshot &snapshot) {
        for (const Holder &holder : snapshot.holders)
            sums.try_emplace(holder.name, Holder{holder.name, holder.is_size})
                .first->second.add(holder);
    };
    add(at_peaks_, summary.peak);
    if (!stopped_early) add(at_ends_, summary.end);
}

std::string Page::title_of(const PoolRow &row) const {
    std::string title = files.size() == 1 ? "" : files[row.file].name;
    if (!row.recorded) return title;
    return title.append(title.empty() ? "Pool " : ", pool ")
        .append(std::to_string(row.recorded->number))
        .append(": ")
        .append(short_spec(row.recorded->spec));
}

// Of a job, every pool that was used has a row. Of one file, only those that have a section.
void Page::write_overview(Markup &page) const {
    Markup table;
    size_t listed = 0;
    size_t left_out_bytes = 0;
    const size_t most_bytes =
        std::ranges::max(rows, {}, &PoolRow::peak_requested_bytes).peak_requested_bytes;
    for (const PoolRow &row : rows) {
        if (!row.has_section &&
            (files.size() == 1 || row.peak_requested_bytes == 0 || listed >= most_rows)) {
            left_out_bytes += row.end_bytes;
            continue;
        }
        ++listed;
        const Markup title = in_quotes(title_of(row));
        const bool has_held = row.recorded && row.recorded->peak_held_bytes;
        table.add(
            "<tr "
            "class=\"c0\"><td>{}</td><td>{}</td><td>{}</td><td>{}</td><td>{}</td><td>{}</td></"
            "tr>\n",
            {row.has_section ? Markup{R"(<a href="#{}">{}</a>)", {anchor_of(row), title}} : title,
             bytes(row.peak_requested_bytes), share(row.peak_requested_bytes, most_bytes),
             has_held ? bytes(*row.recorded->peak_held_bytes) : Markup{"-"}, bytes(row.end_bytes),
             grouped(row.failures)});
    }
    write_table(page,
                {"As recorded", "Peak requested", "Of the largest", "Peak held", "Live at the end",
                 "Failed"},
                table);
    if (listed != rows.size())
        page.add(
            "<p>Not shown: {}, with {} live at the end. <code>--recorded-pool N</code> shows any "
            "one.</p>\n",
            {counted(rows.size() - listed, "pool"), bytes(left_out_bytes)});
    write_job_holders(page, "Largest holders in the job, each pool at its peak", at_peaks_);
    write_job_holders(page, "Live at the end, in the job", at_ends_);
}

std::string Page::render() const {
    const std::string name =
        files[0].name + (files.size() == 1 ? "" : " and " + counted(files.size() - 1, "other"));
    Markup page{R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{}: Cistern memory report</title><style>{}</style></head>
<body><p>Cistern memory report</p><h1>{}</h1>
)",
                {name, Markup{style_sheet}, name}};
    for (const auto &[file, stop_reason] : files) {
        if (!stop_reason) continue;
        page.add(
            "<p class=\"warning\"><b>The recording stopped early:</b> {}<br>The rest of the run is "
            "missing from {}, and the blocks live by then are not known to be leaks.</p>\n",
            {in_quotes(*stop_reason), in_quotes(file)});
    }
    for (const std::string &cause : unread)
        page.add("<p class=\"warning\"><b>A trace is left out:</b> {}</p>\n", {in_quotes(cause)});
    if (rows.size() > 1) write_overview(page);
    page.add("{}</body></html>\n", {sections});
    return page.html();
}

}  // namespace cistern::cli
