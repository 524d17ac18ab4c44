#include "src/cli/check/subject.hpp"

#include <map>

#include "src/cli/check/verdict.hpp"
#include "src/cli/handles.hpp"
#include "src/cli/memory_kinds.hpp"

namespace cistern::cli {
namespace {

// A spec may not repeat a key, so an old value has to go.
std::string with_setting(const std::string &spec, const std::string &key, size_t value) {
    std::map<std::string, std::string> settings;
    const auto keep = [](const cistern_setting *setting, void *all) {
        (*static_cast<decltype(settings) *>(all))[setting->key] = setting->text;
    };
    must(cistern_spec_visit(spec.c_str(), keep, &settings), "read the spec");
    settings[key] = key + "=" + std::to_string(value);
    std::string result = spec.substr(0, spec.find(','));
    for (const auto &setting : settings) result.append(",").append(setting.second);
    return result;
}

}  // namespace

Subject::Subject(std::string spec) : spec_{std::move(spec)} {
    cistern_pool *pool = nullptr;
    if (const cistern_status status = cistern_pool_open(spec_.c_str(), &pool);
        status != CISTERN_OK) {
        throw Verdict{status == CISTERN_INVALID_ARGUMENT ? Result::bad_spec : Result::cannot_open,
                      cistern_last_error()};
    }
    const cistern_provider_info info = describe(cistern_pool_provider(pool));
    kind = info.kind;
    description = formatted("%s memory of %s", kind_name(kind), info.name);
    if (*info.device_name != '\0') description += formatted(" (%s)", info.device_name);

    limit_bytes = stats_of(pool).limit_bytes;
    if (kind == CISTERN_MEMORY_HOST) {
        must(cistern_pool_close(pool), "close an unused pool");
    } else {
        witness = cistern_pool_provider(pool);
    }
}

cistern_pool *Subject::open(std::optional<size_t> limit) const {
    // Setting a name, and not just dropping one, also overrides that of CISTERN_DEFAULT.
    static size_t opened_count = 0;
    std::string spec = with_setting(spec_, "name", ++opened_count);
    if (limit) spec = with_setting(spec, "limit", *limit);
    cistern_pool *pool = nullptr;
    must(cistern_pool_open(spec.c_str(), &pool), "open another pool");
    return pool;
}

cistern_stats stats_of(cistern_pool *pool) {
    cistern_stats stats{};
    stats.struct_size = sizeof stats;
    must(cistern_pool_stats(pool, &stats), "read the statistics");
    return stats;
}

std::optional<size_t> available_bytes(cistern_provider *provider) {
    size_t bytes = 0;
    const cistern_status status = cistern_provider_available(provider, &bytes);
    if (status == CISTERN_UNSUPPORTED) return std::nullopt;
    must(status, "tell how much memory is free");
    return bytes;
}

}  // namespace cistern::cli
