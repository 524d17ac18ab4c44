#include "src/cli/check/subject.hpp"

#include <map>

#include "src/cli/handles.hpp"
#include "src/cli/memory_kinds.hpp"

namespace cistern::cli {

Subject examine(const std::string &spec) {
    cistern_pool *pool = nullptr;
    if (const cistern_status status = cistern_pool_open(spec.c_str(), &pool);
        status != CISTERN_OK) {
        throw Verdict{status == CISTERN_INVALID_ARGUMENT ? Result::bad_spec : Result::cannot_open,
                      cistern_last_error()};
    }
    const cistern_provider_info info = describe(cistern_pool_provider(pool));
    const bool is_host = info.kind == CISTERN_MEMORY_HOST;
    // A spec for host memory may name one file or buffer, which cannot serve two pools.
    Subject subject{spec, is_host ? "os" : spec, info.kind};
    subject.description = formatted("%s memory of %s", kind_name(info.kind), info.name);
    if (*info.device_name != '\0') subject.description += formatted(" (%s)", info.device_name);
    subject.limit_bytes = stats_of(pool).limit_bytes;
    subject.witness = is_host ? nullptr : cistern_pool_provider(pool);
    if (is_host) must(cistern_pool_close(pool), "close an unused pool");
    return subject;
}

std::string fresh_spec(const std::string &spec, std::optional<size_t> limit) {
    std::map<std::string, std::string> settings;  // a spec may not repeat a key
    const auto keep = [](const cistern_setting *setting, void *all) {
        (*static_cast<decltype(settings) *>(all))[setting->key] = setting->text;
    };
    must(cistern_spec_visit(spec.c_str(), keep, &settings), "read the spec");
    // Setting a name, and not just dropping one, also overrides that of CISTERN_DEFAULT.
    static size_t named_count = 0;
    settings["name"] = "name=" + std::to_string(++named_count);
    if (limit) settings["limit"] = "limit=" + std::to_string(*limit);
    std::string result = spec.substr(0, spec.find(','));
    for (const auto &setting : settings) result.append(",").append(setting.second);
    return result;
}

cistern_stats stats_of(cistern_pool *pool) {
    cistern_stats stats{sizeof stats};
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
