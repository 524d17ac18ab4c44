// cistern report: a job's traces as one HTML page.
#include <array>
#include <filesystem>
#include <utility>

#include "src/cli/errors.hpp"
#include "src/cli/report/output.hpp"
#include "src/cli/report/page.hpp"
#include "src/cli/report/section.hpp"
#include "src/cli/system.hpp"
#include "src/cli/trace_input.hpp"
#include "src/cli/wording.hpp"

namespace cistern::cli {
namespace {

constexpr size_t most_sections = 32;
constexpr size_t most_sections_of_a_job = 8;

// In the working folder, since the trace's own may be read-only. Ranks differ after the first dot.
std::string default_output(const std::vector<std::string> &paths) {
    if (paths[0] == "-") return "report.html";
    const std::filesystem::path name = std::filesystem::path{paths[0]}.filename();
    return (paths.size() == 1 ? name.stem().string()
                              : name.string().substr(0, name.string().find('.', 1))) +
           ".html";
}

// Under any name. For "-" that is the file behind standard input.
bool is_the_trace(const std::string &path, const std::string &trace_path) {
    std::error_code absent;
    return std::filesystem::equivalent(path, trace_path == "-" ? "/dev/stdin" : trace_path, absent);
}

// Only one file is in memory at a time, so of several, those that get a section are read twice.
class Reporter {
public:
    explicit Reporter(const Arguments &arguments)
        : paths_(arguments.operands),
          number_(recorded_pool_number(arguments)),
          spec_(arguments.value("pool")) {}

    Page make() && {
        for (size_t index = 0; index < paths_.size(); ++index) {
            page_.files.push_back({paths_[index], {}});
            try {
                survey(index);
            } catch (const BadInput &error) {
                // A rank that has crashed is often the reason for the report.
                if (index + 1 == paths_.size() && page_.rows.empty()) throw;
                page_.unread.emplace_back(error.what());
            }
        }
        choose_sections();
        for (const PoolRow &row : page_.rows) {
            if (row.has_section) write_section(row);
        }
        progress_.wipe();
        return std::move(page_);
    }

private:
    void load(size_t index) {
        if (loaded_ == index) return;
        loaded_.reset();
        file_ = {};
        file_ = read_operand(paths_[index], true, progress_);
        loaded_ = index;
    }

    void survey(size_t index) {
        load(index);
        page_.files[index] = {file_.pools[0].name, file_.stop_reason};
        if (number_) file_.choose(number_);
        for (size_t pool = 0; pool < file_.pools.size(); ++pool) {
            const Trace &trace = file_.pools[pool];
            page_.rows.push_back(
                {index, pool, trace.recorded, trace.peak_requested_bytes, 0, trace.failures});
            for (const replay::Event &block : trace.closing_frees)
                page_.rows.back().end_bytes += block.size;
            if (paths_.size() > 1 && is_wanted(page_.rows.back()))
                page_.add_to_job(summarize(file_, trace, namer_), file_.stop_reason.has_value());
        }
    }

    [[nodiscard]] bool is_wanted(const PoolRow &row) const {
        return !number_ || row.recorded->number == *number_;
    }

    // Those that ran out of memory, and then the largest.
    void choose_sections() {
        std::vector<PoolRow *> rows;
        for (PoolRow &row : page_.rows) {
            if (is_wanted(row)) rows.push_back(&row);
        }
        std::ranges::stable_sort(rows, std::greater{}, [](const PoolRow *row) {
            return std::pair{row->failures != 0, row->peak_requested_bytes};
        });
        rows.resize(
            std::min(rows.size(), paths_.size() == 1 ? most_sections : most_sections_of_a_job));
        for (PoolRow *row : rows) row->has_section = true;
    }

    void write_section(const PoolRow &row) {
        load(row.file);
        Trace &trace = file_.pools.at(row.pool);
        std::optional<std::string> played_on;
        if (spec_ || !trace.has_held_bytes()) played_on = play_on(spec_, trace, progress_);
        page_.sections.add(
            "{}", {render_section({file_, trace, namer_, anchor_of(row), page_.title_of(row),
                                   played_on, try_settings(trace, progress_)})});
    }

    const std::vector<std::string> &paths_;
    const std::optional<uint64_t> number_;
    const std::optional<std::string> spec_;
    Progress progress_{stderr, is_standard_error_a_terminal()};
    names::Namer namer_;
    std::optional<size_t> loaded_;
    TraceFile file_;
    Page page_;
};

void run(const Arguments &arguments) {
    const std::vector<std::string> &paths = arguments.operands;
    const std::string output = arguments.value("output").value_or(default_output(paths));
    const auto is_output = [&](const std::string &path) { return is_the_trace(output, path); };
    if (output != "-" && (std::ranges::any_of(paths, is_output) || holds_a_trace(output))) {
        throw BadUsage(output + " is a trace, which the page would replace; give another --output");
    }
    for (const std::string &path : paths) {
        std::error_code absent;
        if (paths.size() > 1 && (path == "-" || std::filesystem::is_other(path, absent)))
            throw BadUsage("several traces must all be files, and " + path + " is none");
    }
    // Its own replays are nobody's job.
    static std::string untraced = "CISTERN_TRACE=";
    putenv(untraced.data());
    const Page page = Reporter{arguments}.make();
    const std::string html = page.render();
    const bool is_file = write_whole(output, html);
    for (const auto &[name, stop_reason] : page.files) {
        if (!stop_reason) continue;
        std::fprintf(stderr,
                     "cistern: %s: the recording stopped early (%s), so the blocks live by then "
                     "need not be leaks\n",
                     printable(name).c_str(), printable(*stop_reason).c_str());
    }
    for (const std::string &cause : page.unread)
        std::fprintf(stderr, "cistern: %s\n", printable(cause).c_str());
    size_t end_bytes = 0;
    for (const PoolRow &row : page.rows) end_bytes += row.end_bytes;
    const std::string leaks =
        end_bytes == 0 ? "" : "; " + bytes_text(end_bytes) + " was never freed";
    if (is_file)
        std::printf("wrote %s (%s)%s\n", output.c_str(), bytes_text(html.size()).c_str(),
                    leaks.c_str());
    if (!page.unread.empty())
        throw BadInput("the page leaves out " + counted(page.unread.size(), "trace"));
}

constexpr std::array options{
    Option{"output", "FILE",
           "the page, or - for standard output (default: the trace's name.html, here)"},
    Option{"pool", "SPEC",
           "show what this pool would hold (default: as recorded, or else a model GPU)"},
    Option{"recorded-pool", "N", "show only this one of a recording's pools"},
};

}  // namespace

constinit const Command report_command{
    .name = "report",
    .operand_name = "TRACE",
    .summary = "Write an HTML page of where a job's memory went, its leaks, and what would help",
    .details =
        "TRACE is any that \"cistern replay\" reads; give one for each rank of a job. One that has "
        "no\nheld memory is played on a pool.",
    .options = options,
    .run = run,
    .takes_several = true};

}  // namespace cistern::cli
