// From a spec to an open pool.
#include "src/core/base/abi.hpp"
#include "src/core/base/assembly.hpp"
#include "src/core/base/log.hpp"
#include "src/core/open/backing.hpp"
#include "src/core/open/device_binding.hpp"
#include "src/core/open/open_pools.hpp"
#include "src/core/provider/plugin_registry.hpp"
#include "src/core/provider/provider_factory.hpp"
#include "src/platform/process.hpp"

namespace cistern::core {
namespace {

constexpr std::array<cistern_option, 7> core_keys{{
    {sizeof(cistern_option), "pool", CISTERN_OPTION_TEXT, nullptr, nullptr},
    {sizeof(cistern_option), "limit", CISTERN_OPTION_SIZE, nullptr, nullptr},
    {sizeof(cistern_option), "name", CISTERN_OPTION_TEXT, nullptr, nullptr},
    backing_key,
    {sizeof(cistern_option), "streams", CISTERN_OPTION_CHOICE, "checked|declared", "checked"},
    {sizeof(cistern_option), "fallback", CISTERN_OPTION_CHOICE, "none|managed|pinned", "none"},
    shareable_key,
}};

// The kind of pool that settings ask for.
struct PoolChoice {
    explicit PoolChoice(const Settings &settings)
        : name{settings.contains("pool") ? folded(settings.at("pool"))
                                         : assembly::default_pool.name},
          ops{find_pool_ops(name)},
          keys{read_keys(name, ops.options, ops.option_count)} {
        add(core_keys);
        for (const ExtensionType *type : assembly::extensions) add(type->keys);
    }

    void add(std::span<const cistern_option> common_keys) {
        for (const cistern_option &key : common_keys) {
            if (declares(keys, key.key)) refuse_key(name, key.key, "is one that every pool has");
            keys.push_back(key);
        }
    }

    std::string name;
    cistern_pool_ops ops;
    Keys keys;
};

size_t read_limit(const cistern_options &options, const cistern_provider_info &info) {
    if (option_text(&options, "limit") == nullptr) return SIZE_MAX;
    const size_t limit = option_number(&options, "limit");
    check(check_limit(limit, info));
    return limit;
}

bool read_shareable(const cistern_options &options, const cistern_provider_info &info) {
    if (option_number(&options, shareable_key.key) == 0) return false;
    if (info.kind == CISTERN_MEMORY_HOST ||
        std::string_view{option_text(&options, "fallback")} == "none")
        return true;
    throw Error{CISTERN_UNSUPPORTED,
                "managed and pinned memory cannot be exported; leave out shareable or fallback"};
}

template <typename Group>
void read_group(const cistern_pool &pool, cistern_pool_group id, Group &group) {
    const void *ops = pool.ops.get_group == nullptr ? nullptr : pool.ops.get_group(pool.state, id);
    group = read_struct(static_cast<const Group *>(ops));
    if (ops == nullptr || is_complete(group)) return;
    log(CISTERN_LOG_WARNING, "%s: the pool's ops table for group %d is incomplete, and not used",
        pool.settings.canonical_spec.c_str(), static_cast<int>(id));
    group = {};
}

void create_state(cistern_pool &pool) {
    apply_backing(pool);
    const cistern_pool_args args = arguments_for(pool, *pool.provider, &pool.settings.options);
    check(pool.ops.create(&args, &pool.state));
    read_group(pool, CISTERN_POOL_GROUP_THREADS, pool.threads);
    read_group(pool, CISTERN_POOL_GROUP_STREAMS, pool.streams);
    read_group(pool, CISTERN_POOL_GROUP_QUIESCE, pool.quiesce);
    read_group(pool, CISTERN_POOL_GROUP_CAPTURES, pool.captures);
    read_group(pool, CISTERN_POOL_GROUP_WALK, pool.walk);
    read_group(pool, CISTERN_POOL_GROUP_PLACEMENT, pool.placement);
    read_group(pool, CISTERN_POOL_GROUP_REBINDING, pool.rebinding);
    read_group(pool, CISTERN_POOL_GROUP_PEAK, pool.peak);
    read_group(pool, CISTERN_POOL_GROUP_RESIZING, pool.resizing);
    read_group(pool, CISTERN_POOL_GROUP_PARTITIONS, pool.partitions);
}

void complete(cistern_pool &pool) {
    try {
        // A later layer stands before an earlier one.
        std::for_each(assembly::extensions.rbegin(), assembly::extensions.rend(),
                      [&](const ExtensionType *type) {
                          if (type->open != nullptr) type->open(pool);
                      });
        commit(*pool.provider);
    } catch (...) {
        destroy_state(pool);
        throw;
    }
}

// Only device memory runs out before the host's does. One spec may name any kind, as with auto or
// CISTERN_UNIFIED_MEMORY, so for the others the key does nothing.
ProviderReference with_fallback(cistern_provider &provider, const std::string &memory) {
    if (memory == "none" || provider.info.kind != CISTERN_MEMORY_DEVICE ||
        is_present(provider.fallback))
        return retain(provider);
    return create_fallback(provider, memory);
}

std::string name_in(const Settings &settings) {
    return settings.contains("name") ? settings.at("name") : "";
}

std::string identifying_text(cistern_options options) {
    for (const ExtensionType *type : assembly::extensions) {
        if (!type->has_first_openers_keys) continue;
        for (const cistern_option &key : type->keys) options.values.erase(key.key);
    }
    return canonical_text(options);
}

void add_default_limit(const cistern_provider_info &info, Settings &settings) {
    const char *limit = platform::environment("CISTERN_DEVICE_LIMIT");
    const std::string_view name = info.name;
    const auto is_its = [&](const Vendor &vendor) {
        return name.substr(0, name.find(':')) == vendor.provider;
    };
    if (limit == nullptr || settings.contains("limit") || info.kind != CISTERN_MEMORY_DEVICE ||
        std::ranges::none_of(assembly::vendors, is_its))
        return;
    try {
        resolve_options({{"limit", limit}}, {core_keys.begin(), core_keys.end()}, info.total_bytes);
    } catch (const Error &error) {
        throw Error{error.status, "CISTERN_DEVICE_LIMIT: " + error.message};
    }
    settings["limit"] = limit;
}

cistern_pool *create_pool(cistern_provider &given, const PoolChoice &choice, Settings settings) {
    check(check_usable(given));
    add_default_limit(given.info, settings);
    settings.try_emplace(shareable_key.key, is_shareable(given) ? "on" : "off");
    for (const ExtensionType *type : assembly::extensions) {
        if (type->read_settings != nullptr) type->read_settings(given, settings);
    }
    cistern_options options = resolve_options(settings, choice.keys, given.info.total_bytes);
    options.values["pool"].text = choice.name;
    const bool shares = read_shareable(options, given.info);
    const ProviderReference chosen = shares ? as_shareable(given) : retain(given);
    cistern_provider &provider = *chosen;
    const cistern_provider_info &info = provider.info;
    const std::string name = name_in(settings);
    std::string backing_reason = choose_backing(options, provider, choices_of(name).backing);

    const std::string canonical_spec = provider.canonical_spec + identifying_text(options);
    if (cistern_pool *shared = find_named(name, canonical_spec)) return shared;

    BlankPool pool = blank_pool();
    bind(*pool, pool->provider.keep(with_fallback(provider, option_text(&options, "fallback"))));
    pool->ops = choice.ops;
    pool->accounting.restart(read_limit(options, info));
    pool->least_alignment = info.block_alignment_bytes;
    pool->settings = {.name = name,
                      .canonical_spec = canonical_spec,
                      .keys = choice.keys,
                      .options = std::move(options),
                      .backing_reason = std::move(backing_reason),
                      .is_shareable = shares};
    create_state(*pool);
    complete(*pool);
    log(CISTERN_LOG_INFO, "opened %s", canonical_spec.c_str());
    return publish(std::move(pool));
}

// Every key is checked before a driver is looked for, so a typing mistake shows on any machine.
void check_settings(const Spec &spec, const PoolChoice &choice) {
    Keys keys = provider_keys(spec.provider);
    for (const auto &[key, value] : spec.settings) {
        if (!declares(keys, key) || !declares(choice.keys, key)) continue;
        throw Error{CISTERN_INVALID_ARGUMENT,
                    "both provider " + in_quotes(spec.provider) + " and pool " +
                        in_quotes(choice.name) + " have the key " + in_quotes(key) +
                        "; give it to cistern_provider_create or to cistern_pool_create"};
    }
    keys.insert(keys.end(), choice.keys.begin(), choice.keys.end());
    refuse_unknown_keys(spec.settings, keys);
    resolve_options(spec.settings, choice.keys, UINT64_MAX);
}

ProviderReference named_provider(Spec spec, const PoolChoice &choice) {
    check_settings(spec, choice);
    // A name gives the same pool whichever device is current.
    if (const Choices settled = choices_of(name_in(spec.settings));
        spec.device < 0 && spec.provider == settled.provider)
        spec.device = settled.device;
    return create_provider(spec, nullptr);
}

// It checks the value too, so that a bad one shows on any machine.
bool suits_some_gpu(const Settings::value_type &setting) {
    for (const Vendor &vendor : assembly::vendors) {
        try {
            const Keys keys = provider_keys(vendor.provider);
            if (!declares(keys, setting.first)) continue;
            resolve_options({setting}, keys, 0);
            return true;
        } catch (const Error &error) {
            if (error.status == CISTERN_INVALID_ARGUMENT) throw;
        }
    }
    return false;
}

// One spec must serve every machine, so the keys that only other GPUs have are left out.
ProviderReference candidate(Spec spec, const char *provider, const PoolChoice &choice) {
    spec.provider = provider;
    const Keys keys = provider_keys(provider);
    std::erase_if(spec.settings, [&](const auto &setting) {
        return !declares(keys, setting.first) && !declares(choice.keys, setting.first) &&
               suits_some_gpu(setting);
    });
    return named_provider(spec, choice);
}

// Null if the provider does not work here, which it adds to the reasons.
ProviderReference try_gpu(const Spec &spec, const char *provider, const PoolChoice &choice,
                          std::string &reasons) {
    try {
        return candidate(spec, provider, choice);
    } catch (const Error &error) {
        if (error.status == CISTERN_INVALID_ARGUMENT) throw;
        // Having no such GPU is normal. Having one that fails is worth a word.
        log(error.status == CISTERN_UNAVAILABLE ? CISTERN_LOG_INFO : CISTERN_LOG_WARNING,
            "auto passes over %s: %s", provider, error.message.c_str());
        reasons.append("; ").append(provider).append(": ").append(error.message);
        return nullptr;
    }
}

ProviderReference automatic_provider(const Spec &spec, const PoolChoice &choice) {
    if (spec.device >= 0) {
        throw Error{CISTERN_INVALID_ARGUMENT,
                    std::string{"auto takes no device; name a provider, as in "} +
                        assembly::vendors.front().provider + ":1"};
    }
    const std::string memory =
        spec.settings.contains("memory") ? folded(spec.settings.at("memory")) : "";
    if (memory != "host") {
        std::string reasons;
        for (const Vendor &vendor : assembly::vendors) {
            if (ProviderReference gpu = try_gpu(spec, vendor.provider, choice, reasons)) return gpu;
        }
        if (!memory.empty())
            throw Error{CISTERN_UNAVAILABLE, "no GPU here has " + memory + " memory" + reasons};
    }
    return candidate(spec, assembly::host_provider.name, choice);
}

cistern_pool *open_pool(const Spec &spec) {
    const PoolChoice choice{spec.settings};
    const ProviderReference provider =
        spec.provider == "auto" ? automatic_provider(spec, choice) : named_provider(spec, choice);
    return create_pool(*provider, choice, spec.settings);
}

cistern_pool *open_default(const char *default_spec, const Settings &overrides) {
    try {
        Spec spec = parse_spec(default_spec);
        for (const auto &[key, value] : overrides) spec.settings[key] = value;
        return open_pool(spec);
    } catch (const Error &error) {
        throw Error{error.status,
                    "CISTERN_DEFAULT=" + in_quotes(default_spec) + ": " + error.message};
    }
}

}  // namespace
}  // namespace cistern::core

using namespace cistern::core;

cistern_status cistern_pool_open(const char *spec, cistern_pool **pool) {
    if (pool == nullptr) return fail_null(__func__, "pool");
    *pool = nullptr;
    if (spec == nullptr) return fail_null(__func__, "spec");
    cistern::assembly::start_runtime();
    return guarded_with_spec(spec, [&] {
        const Spec parsed = parse_spec(spec);
        const char *default_spec = cistern::platform::environment("CISTERN_DEFAULT");
        const bool use_default =
            parsed.provider == "auto" && parsed.device < 0 && default_spec != nullptr;
        *pool = use_default ? open_default(default_spec, parsed.settings) : open_pool(parsed);
    });
}

cistern_status cistern_pool_create(cistern_provider *provider, const char *options,
                                   cistern_pool **pool) {
    if (pool == nullptr) return fail_null(__func__, "pool");
    *pool = nullptr;
    if (provider == nullptr) return fail_null(__func__, "provider");
    const std::string_view text = options == nullptr ? "" : options;
    return guarded_with_spec(text, [&] {
        const Settings settings = parse_settings(text);
        const PoolChoice choice{settings};
        refuse_unknown_keys(settings, choice.keys);
        // A provider that was borrowed from a pool does not bring that pool's key along.
        *pool = create_pool(*as_of_now(without_fallback(*provider)), choice, settings);
    });
}
