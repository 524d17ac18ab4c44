#include "src/cli/report/page.hpp"

#include <algorithm>

#include "src/cli/report/charts.hpp"
#include "src/cli/report/style.hpp"
#include "src/cli/wording.hpp"

namespace cistern::cli {
namespace {

constexpr size_t listed_holders = 12;
constexpr size_t listed_leaks = 50;
constexpr size_t listed_blocks = 10;
constexpr size_t listed_failures = 10;

double ratio(size_t part, size_t whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
}

// The exact figure is a tip.
Markup bytes(size_t count) {
    return Markup{R"(<span title="{}">{}</span>)", {counted(count, "byte"), bytes_text(count)}};
}

// bdi keeps a right-to-left label from reordering what is around it.
Markup in_quotes(const std::string &text) {
    return Markup{"<bdi>{}</bdi>", {text}};
}

void write_table(Markup &page, std::initializer_list<const char *> headings, const Markup &rows) {
    page.add(R"(<div class="wide"><table><tr>)");
    for (const char *heading : headings) page.add("<th>{}</th>", {heading});
    page.add("</tr>\n{}</table></div>\n", {rows});
}

size_t live_bytes_at_end(const Trace &trace) {
    size_t total = 0;
    for (const Event &block : trace.closing_frees) total += block.size;
    return total;
}

class SectionWriter {
public:
    SectionWriter(Markup &page, const Section &section, bool stopped_early)
        : page_(page),
          trace_(*section.trace),
          played_on_(section.played_on),
          stopped_early_(stopped_early),
          summary_(summarize(trace_)) {}

    void write() {
        write_source();
        if (summary_.allocations + summary_.failures == 0) {
            return page_.add("<p>Nothing was allocated.</p>\n");
        }
        write_figures();
        write_timeline();
        if (summary_.failures != 0) write_failures();
        if (summary_.peak.blocks.empty()) return;
        page_.add(
            "<h3>Sizes</h3><p>A bar for each doubling, named for its largest size.</p>"
            "<div class=\"pair\">{}</div>\n",
            {draw_sizes(summary_)});
        write_peak();
        write_largest_blocks();
        write_leaks();
    }

private:
    void write_source() {
        if (const auto &recorded = trace_.recorded) {
            page_.add(
                "<h2 id=\"pool{}\">Pool {}: {}</h2><details><summary>Its whole spec</summary>"
                "<code>{}</code></details>\n",
                {recorded->number, recorded->number, in_quotes(short_spec(recorded->spec)),
                 recorded->spec});
        }
        if (!played_on_) return page_.add("<p>Held memory and addresses are as recorded.</p>\n");
        page_.add(
            "<p>Held memory and addresses come from playing the trace on <code>{}</code>. "
            "They are not the traced program's.</p>\n",
            {*played_on_});
    }

    void write_figure(const char *title, const Markup::Value &value, const std::string &detail,
                      bool alarms = false) {
        page_.add(R"(<div class="{}">{}<b>{}</b>{}</div>)",
                  {alarms ? "alarm" : "", title, value, detail});
    }

    void write_figures() {
        const Snapshot &peak = summary_.peak;
        page_.add(R"(<div class="figures">)");
        write_figure("Peak requested", bytes(peak.bytes),
                     "in " + counted(peak.blocks.size(), "block"));
        write_figure("Peak held", bytes(summary_.peak_held_bytes),
                     peak.bytes == 0 ? ""
                                     : decimal(ratio(summary_.peak_held_bytes, peak.bytes), 3) +
                                           " times requested");
        write_figure("Allocations", grouped(summary_.allocations),
                     "on " + counted(trace_.stream_count, "stream"));
        write_figure("Failed allocations", grouped(summary_.failures), "", summary_.failures != 0);
        write_figure(stopped_early_ ? "Live at the stop" : "Live at the end",
                     bytes(summary_.end.bytes),
                     "in " + counted(summary_.end.blocks.size(), "block"));
        page_.add("</div>\n");
    }

    void write_timeline() {
        page_.add(R"(<h3>Memory over time</h3><p class="keys">)");
        const auto write_key = [&](const char *style, const char *meaning) {
            page_.add(R"(<span><i class="key {}"></i>{}</span>)", {style, meaning});
        };
        write_key("requested", "requested");
        write_key("swing", "requested for a moment");
        write_key("held", "held by the pool");
        write_key("peak", "the peak");
        if (summary_.failures != 0) write_key("failure", "failed allocation");
        const auto chart = [&](Axis axis) {
            return Markup{R"(<div class="wide">{}</div>)", {draw_timeline(trace_, summary_, axis)}};
        };
        if (!trace_.recorded) return page_.add("</p>{}\n", {chart(Axis::steps)});
        page_.add(
            "</p>{}\n<details>"
            "<summary>The same event by event, without the pauses</summary>{}</details>\n",
            {chart(Axis::seconds), chart(Axis::steps)});
    }

    [[nodiscard]] std::string place_of(const Step &step) const {
        const std::string line = "line " + grouped(step.line);
        return trace_.recorded ? line + ", at " + decimal(step.seconds, 6) + " s" : line;
    }

    void write_failures() {
        page_.add("<h3>Failed allocations</h3>");
        if (summary_.failures > listed_failures) {
            page_.add("<p>The first {} of {}.</p>", {listed_failures, grouped(summary_.failures)});
        }
        Markup rows;
        size_t count = 0;
        size_t requested_bytes = 0;
        for (const Step &step : trace_.steps) {
            requested_bytes = requested_after(step, requested_bytes);
            if (step.kind != Step::Kind::failure) continue;
            rows.add(
                "<tr><td>{}</td><td>{}</td><td>{}</td><td>{}</td></tr>\n",
                {place_of(step), bytes(step.size), bytes(requested_bytes), bytes(step.held_bytes)});
            if (++count == listed_failures) break;
        }
        write_table(page_, {"Where", "Size", "Live then", "Held then"}, rows);
    }

    void write_peak() {
        const Step &step = trace_.steps[summary_.peak_step];
        page_.add(
            "<h3>Addresses at the peak</h3><p>The peak is on {}, with {} held. The colours are "
            "those of the holders below, and a pale cell is under half full. A gap may be idle "
            "memory, or addresses with none behind them.</p>"
            "<div class=\"wide\">{}</div>\n<h3>Largest holders at the peak</h3>",
            {place_of(step), bytes(step.held_bytes), draw_address_map(trace_, summary_.peak)});
        write_holders(summary_.peak, listed_holders, coloured_holders);
    }

    [[nodiscard]] Markup name_of(uint32_t label) const {
        return label == 0 ? Markup{"<em>no label</em>"} : in_quotes(trace_.labels[label]);
    }

    void write_holders(const Snapshot &snapshot, size_t most, size_t coloured) {
        Markup rows;
        const auto add_row = [&](size_t place, const Markup &name, const Holder &holder) {
            const double percent = 100 * ratio(holder.bytes, snapshot.bytes);
            rows.add(R"(<tr class="c{}"><td>{}{}</td><td>{}</td><td>{}</td><td>{}</td>)"
                     "<td>{}%<span class=\"bar\"><i style=\"width:{}%\"></i></span></td></tr>\n",
                     {place < coloured ? place : coloured_holders,
                      coloured == 0 ? Markup{} : Markup{R"(<i class="key"></i>)"}, name,
                      grouped(holder.first_line), grouped(holder.blocks), bytes(holder.bytes),
                      decimal(percent, 1), percent});
        };
        Holder rest;
        for (size_t place = 0; place < snapshot.holders.size(); ++place) {
            const Holder &holder = snapshot.holders[place];
            if (place >= most) {
                rest.add(holder);
            } else if (has_labels(trace_)) {
                add_row(place, name_of(holder.label), holder);
            } else {
                add_row(place, Markup{"blocks of {}", {bytes(holder.bytes / holder.blocks)}},
                        holder);
            }
        }
        if (rest.blocks != 0) {
            add_row(most, Markup{"<em>{}</em>", {counted(snapshot.holders.size() - most, "other")}},
                    rest);
        }
        write_table(page_, {"Label", "First line", "Blocks", "Size", "Share"}, rows);
    }

    void write_largest_blocks() {
        std::vector<LiveBlock> largest(std::min(listed_blocks, summary_.peak.blocks.size()));
        std::ranges::partial_sort_copy(
            summary_.peak.blocks, largest, [](const LiveBlock &left, const LiveBlock &right) {
                return std::pair{right.size, left.line} < std::pair{left.size, right.line};
            });
        Markup rows;
        for (const LiveBlock &block : largest) {
            rows.add(
                R"(<tr><td><i class="key c{}"></i>{}</td><td>{}</td><td class="address">{}</td>)"
                "<td>{}</td></tr>\n",
                {std::min<size_t>(block.holder, coloured_holders), name_of(block.label),
                 grouped(block.line), hexadecimal(block.address), bytes(block.size)});
        }
        page_.add("<h3>Largest blocks at the peak</h3>");
        write_table(page_, {"Label", "Line", "Address", "Size"}, rows);
    }

    void write_leaks() {
        const Snapshot &end = summary_.end;
        page_.add("<h3>{}</h3>", {stopped_early_ ? "Live when the recording stopped" : "Leaks"});
        if (end.blocks.empty()) return page_.add("<p>None: every block was freed.</p>\n");
        const char *meaning = "These are leaks only if the trace runs to the program's end.";
        if (trace_.recorded) meaning = "These were still live where the recording ends.";
        if (stopped_early_) meaning = "These are not known to be leaks: they may be freed later.";
        page_.add("<p>{} in {}. {}</p>",
                  {bytes(end.bytes), counted(end.blocks.size(), "block"), meaning});
        write_holders(end, listed_leaks, 0);
    }

    Markup &page_;
    const Trace &trace_;
    const std::optional<std::string> &played_on_;
    bool stopped_early_;
    Summary summary_;
};

void write_overview(Markup &page, const TraceFile &file, std::span<const Section> sections) {
    Markup rows;
    size_t left_out_bytes = 0;
    for (const Trace &trace : file.pools) left_out_bytes += live_bytes_at_end(trace);
    for (const Section &section : sections) {
        const Trace &trace = *section.trace;
        const RecordedPool &pool = trace.recorded.value();
        left_out_bytes -= live_bytes_at_end(trace);
        rows.add(
            "<tr><td><a href=\"#pool{}\">Pool {}</a> "
            "<code>{}</code></td><td>{}</td><td>{}</td><td>{}</td></tr>\n",
            {pool.number, pool.number, short_spec(pool.spec), bytes(trace.peak_requested_bytes),
             bytes(pool.peak_held_bytes), bytes(live_bytes_at_end(trace))});
    }
    write_table(page, {"As recorded", "Peak requested", "Peak held", "Live at the end"}, rows);
    if (sections.size() == file.pools.size()) return;
    page.add(
        "<p>Not shown: {}, with {} live at the end. <code>--recorded-pool N</code> shows any "
        "one.</p>\n",
        {counted(file.pools.size() - sections.size(), "pool"), bytes(left_out_bytes)});
}

}  // namespace

std::string render_page(const TraceFile &file, std::span<const Section> sections) {
    const std::string &name = file.pools[0].name;
    Markup page{R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{}: Cistern memory report</title><style>{}</style></head>
<body><p>Cistern memory report</p><h1>{}</h1>
)",
                {name, Markup{style_sheet}, name}};
    if (file.stop_reason) {
        page.add(
            "<p class=\"warning\"><b>The recording stopped early:</b> {}<br>The rest of the run is "
            "missing, and the blocks live by then are not known to be leaks.</p>\n",
            {in_quotes(*file.stop_reason)});
    }
    if (file.pools.size() > 1) write_overview(page, file, sections);
    for (const Section &section : sections) {
        SectionWriter{page, section, file.stop_reason.has_value()}.write();
    }
    page.add("</body></html>\n");
    return page.html();
}

}  // namespace cistern::cli
