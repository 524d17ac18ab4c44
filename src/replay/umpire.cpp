#include "src/replay/umpire.hpp"

#include <nlohmann/json.hpp>
#include <utility>

#include "src/replay/builder.hpp"
#include "src/replay/csv.hpp"
#include "src/replay/errors.hpp"
#include "src/replay/number.hpp"

namespace cistern::replay {
namespace {

using Json = nlohmann::json;

// Up to release 6, the fields are under "payload" and "result". Later ones sort them by type.
const Json *find(const Json &entry, std::initializer_list<const char *> keys) {
    for (const char *group : {"string_args", "numeric_args", "tags", "payload", "result"}) {
        const auto fields = entry.find(group);
        for (const char *key : keys) {
            if (fields != entry.end() && fields->contains(key)) return &fields->at(key);
        }
    }
    return nullptr;
}

class UmpireParser {
public:
    UmpireParser(const std::string &name, bool keeps_steps)
        : name_(name), keeps_steps_(keeps_steps) {}

    void parse(std::string_view text, size_t line) {
        line_ = line;
        Json entry = Json::parse(text, nullptr, false);
        if (entry.is_discarded()) entry = Json::parse(with_name_escaped(text), nullptr, false);
        if (!entry.is_object()) refuse("this is no JSON object; the log may be cut short");
        if (entry.contains("op")) return parse_command(entry);
        const Json &named = entry[entry.contains("name") ? "name" : "event"];
        const std::string event = named.is_string() ? named.get<std::string>() : "";
        if (event == "make_allocator" || event == "make_memory_resource" ||
            event == "makeAllocator" || event == "makeMemoryResource")
            return introduce(entry);
        if (event == "reallocate" || event == "reallocate_ex") return reallocate(entry);
        const bool is_free = event == "deallocate";
        if (!is_free && event != "allocate" && event != "named_allocate") return;
        // The older format has each allocation twice, the first time with no result.
        const Json *pointer = find(entry, {"pointer", "memory_ptr"});
        if (pointer == nullptr && entry.contains("payload") && !is_free) return;
        Record record = record_of(entry, pointer);
        Allocator &allocator = allocator_of(entry);
        if (is_free) {
            if (allocator.resized.address == record.address) allocator.resized = {};
            return builder_of(allocator).release(record);
        }
        record.size = size_of(find(entry, {"size"}));
        builder_of(allocator).allocate(record);
        if (const Json *label = find(entry, {"allocation_name", "name"});
            label != nullptr && record.address != 0)
            builder_of(allocator).set_label(record, text_of(label, "name"));
    }

    TraceFile finish() && {
        for (const auto &[block, request] : unanswered_)
            builders_[request.first].note_failure(request.second);
        TraceFile file;
        for (TraceBuilder &builder : builders_) file.pools.push_back(std::move(builder).finish());
        if (file.pools.empty()) throw BadInput(name_ + ": this log of Umpire's has no allocation");
        return file;
    }

private:
    struct Allocator {
        std::string name;
        std::optional<size_t> builder{};
        struct {
            uint64_t address = 0;
            size_t size = 0;
        } resized{};  // by a reallocation that has begun, and has freed nothing
    };

    // Umpire does not escape the name of an allocation.
    static std::string with_name_escaped(std::string_view text) {
        constexpr std::string_view before = R"("allocation_name":")";
        const size_t start = text.find(before);
        const size_t end = text.rfind(R"("},"tags")");
        if (start == std::string_view::npos || end == std::string_view::npos ||
            end < start + before.size())
            return "";
        const Json name = text.substr(start + before.size(), end - start - before.size());
        return std::string{text.substr(0, start + before.size() - 1)}
            .append(name.dump(-1, ' ', false, Json::error_handler_t::replace))
            .append(text.substr(end + 1));
    }

    [[noreturn]] void refuse(const std::string &cause) const {
        throw BadInput(at_line(name_, line_, cause));
    }

    const std::string &text_of(const Json *value, const char *key) const {
        if (value == nullptr || !value->is_string())
            refuse(std::string{"this entry has no "} + key);
        return value->get_ref<const std::string &>();
    }

    // The schema "v2" has names for addresses, and no clock. Each command stands twice: pending,
    // and committed if it has succeeded.
    void parse_command(Json &entry) {
        const std::string &command = text_of(&entry["op"], "op");
        Allocator &allocator = allocator_at(text_of(&entry["allocator_id"], "allocator_id"));
        if (command == "make_allocator") allocator.name = text_of(&entry["name"], "name");
        if (command != "allocate" && command != "deallocate") return;
        const std::string &block = text_of(&entry["allocation_id"], "allocation_id");
        Record record{.line = line_, .pointer_text = block, .pointer = block};
        const bool is_pending = entry["status"] == "pending";
        if (command == "deallocate") {
            if (!is_pending) builder_of(allocator).release(record);
            return;
        }
        record.size = size_of(&entry["size"]);
        TraceBuilder &builder = builder_of(allocator);
        if (is_pending) {
            unanswered_[block] = {allocator.builder.value_or(0),
                                  {.line = line_, .size = record.size}};
        } else {
            unanswered_.erase(block);
            builder.allocate(record);
        }
    }

    void introduce(const Json &entry) {
        const Json *reference = find(entry, {"allocator_ref"});
        if (const auto result = entry.find("result"); result != entry.end() && result->is_string())
            reference = &*result;
        if (reference != nullptr)
            allocators_[text_of(reference, "allocator_ref")] = {
                text_of(find(entry, {"allocator_name", "name"}), "name")};
    }

    Record record_of(const Json &entry, const Json *pointer) {
        Record record{.line = line_,
                      .pointer_text = text_of(pointer, "pointer"),
                      .seconds = seconds_of(entry)};
        const Number address =
            parse_number(record.pointer_text == "(nil)" ? "0" : record.pointer_text);
        if (address.fault != nullptr)
            refuse("the pointer " + quote(record.pointer_text) + " " + address.fault);
        record.set_address(address.value);
        return record;
    }

    [[nodiscard]] size_t size_of(const Json *size) const {
        if (size == nullptr || !size->is_number_unsigned()) refuse("this allocation has no size");
        return *size;
    }

    // It has an entry before and one after. Between them are its allocation and its free, unless it
    // has called the C library's realloc.
    void reallocate(const Json &entry) {
        const Json *result = find(entry, {"new_ptr", "memory_ptr"});
        Allocator &allocator = allocator_of(entry);
        if (result == nullptr) {
            allocator.resized = {record_of(entry, find(entry, {"current_ptr", "ptr"})).address,
                                 size_of(find(entry, {"size"}))};
        } else if (const auto [address, size] = std::exchange(allocator.resized, {});
                   address != 0) {
            Record fresh = record_of(entry, result);
            Record old{.line = line_, .pointer_text = "the old block", .seconds = fresh.seconds};
            old.set_address(address);
            fresh.size = size;
            builder_of(allocator).release(old);
            builder_of(allocator).allocate(fresh);
        }
    }

    Allocator &allocator_of(const Json &entry) {
        return allocator_at(text_of(find(entry, {"allocator_ref"}), "allocator_ref"));
    }

    Allocator &allocator_at(const std::string &reference) {
        return allocators_.try_emplace(reference, Allocator{reference}).first->second;
    }

    TraceBuilder &builder_of(Allocator &allocator) {
        if (!allocator.builder) {
            if (builders_.size() == max_trace_pools)
                refuse("a trace may open at most " + std::to_string(max_trace_pools) + " pools");
            allocator.builder = builders_.size();
            builders_.emplace_back(
                name_, keeps_steps_,
                RecordedPool{builders_.size() + 1, "Umpire's " + allocator.name});
        }
        return builders_[*allocator.builder];
    }

    double seconds_of(const Json &entry) {
        if (const auto stamp = entry.find("timestamp");
            stamp != entry.end() && stamp->is_number_unsigned()) {
            latest_ = std::max(latest_, stamp->get<uint64_t>());
            first_ = std::min(first_, latest_);
        }
        return latest_ < first_ ? 0 : static_cast<double>(latest_ - first_) / 1e9;
    }

    const std::string &name_;
    bool keeps_steps_;
    size_t line_ = 0;
    std::map<std::string, Allocator> allocators_;
    std::vector<TraceBuilder> builders_;
    std::map<std::string, std::pair<size_t, Record>> unanswered_;  // each with its builder
    uint64_t first_ = UINT64_MAX;
    uint64_t latest_ = 0;
};

// Empty for a blank line or a comment.
std::string_view take_line(std::string_view &text) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
    return line.starts_with('#') ? "" : line;
}

}  // namespace

bool is_umpire_log(std::string_view text) {
    std::string_view line;
    while (line.empty() && !text.empty()) line = take_line(text);
    return line.starts_with('{') && (line.find(R"("timestamp")") != std::string_view::npos ||
                                     line.find(R"("umpire_replay")") != std::string_view::npos);
}

TraceFile parse_umpire_log(std::string_view text, const std::string &name, bool keeps_steps,
                           const ReadProgress &on_progress) {
    UmpireParser parser{name, keeps_steps};
    const size_t total_bytes = text.size();
    for (size_t number = 1; !text.empty(); ++number) {
        if (const std::string_view line = take_line(text); !line.empty())
            parser.parse(line, number);
        if (number % 4096 == 0 && on_progress)
            on_progress("parsing", total_bytes - text.size(), total_bytes);
    }
    return std::move(parser).finish();
}

}  // namespace cistern::replay
