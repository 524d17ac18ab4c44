#include "src/trace/trace_file.hpp"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <span>
#include <utility>

#include "src/core/base/log.hpp"
#include "src/support/immovable.hpp"
#include "src/support/trace_limits.hpp"

namespace cistern::trace {
namespace {

constexpr std::string_view header =
    "# cistern trace "
    "1\nThread,Seconds,Action,Pointer,Size,Stream,Alignment,Pool,Held,Label,Stack\n";

constexpr size_t last_rows_bytes = size_t{64} << 10;

constinit size_t thread_count = 0;
constinit thread_local size_t thread_number = 0;

// Adds to a buffer, and drops what does not fit.
class Text {
public:
    explicit Text(std::span<char> buffer) : buffer_{buffer} {}

    Text &add(std::string_view text) {
        size_ += text.copy(buffer_.data() + size_, room());
        return *this;
    }

    Text &add(uint64_t number, int base = 10) {
        std::array<char, 20> digits{};
        const char *end = std::to_chars(digits.begin(), digits.end(), number, base).ptr;
        return add({digits.data(), end});
    }

    [[nodiscard]] size_t room() const { return buffer_.size() - size_; }
    [[nodiscard]] std::string_view view() const { return {buffer_.data(), size_}; }

private:
    std::span<char> buffer_;
    size_t size_ = 0;
};

void add_field(Text &line, std::optional<uint64_t> number, int base = 10) {
    if (number) line.add(base == 16 ? "0x" : "").add(*number, base);
    line.add(",");
}

void add_seconds(Text &line, std::chrono::nanoseconds time) {
    const auto microseconds = static_cast<uint64_t>(time.count() / 1000);
    line.add(microseconds / 1'000'000).add(".");
    for (uint64_t unit = 100'000; unit != 0; unit /= 10) line.add(microseconds / unit % 10);
    line.add(",");
}

void add_quoted(Text &line, std::string_view label) {
    line.add("\"");
    for (const char &letter : label) {
        if (line.room() < 4) break;
        const bool is_control = static_cast<unsigned char>(letter) < ' ' || letter == '\x7f';
        line.add(is_control ? " " : letter == '"' ? "\"\"" : std::string_view{&letter, 1});
    }
    line.add("\"");
}

// The program's errno is its own.
class KeptErrno : support::Immovable {
public:
    ~KeptErrno() { errno = before_; }

private:
    int before_ = errno;
};

const char *cause_of(int error) {
    if (error == EINVAL) return "it is not a regular file";
    return error == EBADF ? "the program has closed the file" : std::strerror(error);
}

}  // namespace

TraceFile::TraceFile(const char *pattern) {
    const KeptErrno kept;
    int error = open(pattern, "");
    const Path wanted = path_;
    for (uint64_t attempt = 1; error == EEXIST && attempt <= 1000; ++attempt) {
        std::array<char, 48> buffer{};
        Text suffix{buffer};
        suffix.add(".").add(platform::process_number());
        if (attempt > 1) suffix.add("-").add(attempt);
        error = open(pattern, suffix.view());
    }
    is_recording_ = error == 0;
    if (!is_recording_) {
        core::log(CISTERN_LOG_WARNING,
                  "CISTERN_TRACE: nothing is traced, for %.300s cannot be written: %s",
                  path_.data(), cause_of(error));
    } else if (path_ != wanted) {
        core::log(CISTERN_LOG_WARNING,
                  "CISTERN_TRACE: %.300s is taken, so this process writes %.300s", wanted.data(),
                  path_.data());
    }
}

// The suffix goes before the extension.
int TraceFile::open(std::string_view pattern, std::string_view suffix) {
    const size_t name = pattern.find_last_of("/\\") + 1;
    const size_t dot = pattern.rfind('.');
    const size_t ending = dot > name ? std::min(dot, pattern.size()) : pattern.size();
    path_ = {};
    Text path{std::span{path_}.first(path_.size() - 1)};
    for (size_t at = 0; at <= pattern.size(); ++at) {
        if (at == ending) path.add(suffix);
        if (pattern.substr(at).starts_with("%p")) {
            path.add(platform::process_number());
            ++at;
        } else {
            path.add(pattern.substr(at, 1));
        }
    }
    if (path.room() == 0) return ENAMETOOLONG;
    int error = ENOMEM;
    core::guarded([&] { error = journal_.open(path_.data(), header); });
    return error;
}

int TraceFile::put(const Row &row) {
    if (thread_number == 0) thread_number = ++thread_count;
    Text line{line_};
    add_field(line, thread_number);
    add_seconds(line, std::chrono::steady_clock::now() - start_);
    line.add(row.action).add(",");
    add_field(line, row.pointer, 16);
    add_field(line, row.size);
    add_field(line, row.stream, 16);
    add_field(line, row.alignment);
    add_field(line, row.pool);
    add_field(line, row.held_bytes);
    if (!row.label.empty()) add_quoted(line, row.label);
    line.add(",");
    if (row.stack != nullptr) {
        line.add(row.stack->number);
        if (!has_stack_[row.stack->number]) line.add(" ").add(row.stack->frames);
        has_stack_[row.stack->number] = true;
    }
    const KeptErrno kept;
    return journal_.append(line.add("\n").view());
}

bool TraceFile::has_room_for(uintptr_t stream) {
    if (stream == 0 || streams_.contains(stream)) return true;
    const core::KeptMessage kept;
    return streams_.size() + 1 < max_trace_streams &&
           core::guarded([&] { streams_.insert(stream); }) == CISTERN_OK;
}

void TraceFile::write(const Row &row) {
    if (!is_recording_) return;
    if (journal_.size() > max_trace_bytes - last_rows_bytes) return stop("it has reached 1 GiB");
    if (!has_room_for(row.stream.value_or(0))) return stop("it has no room for another stream");
    if (const int error = put(row); error != 0) stop(cause_of(error));
}

size_t TraceFile::next_pool() {
    if (pools_ == max_trace_pools) stop("it has no room for another pool");
    return ++pools_;
}

void TraceFile::stop(const char *cause) {
    if (!std::exchange(is_recording_, false)) return;
    put({.action = "stop", .label = cause});
    core::log(CISTERN_LOG_WARNING, "CISTERN_TRACE: %.300s ends early: %s", path_.data(), cause);
}

}  // namespace cistern::trace
