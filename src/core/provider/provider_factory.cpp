
#include "src/core/provider/provider_factory.hpp"

#include "src/core/base/abi.hpp"
#include "src/core/base/assembly.hpp"
#include "src/core/provider/plugin_registry.hpp"
#include "src/core/provider/provider_features.hpp"
#include "src/core/provider/resets.hpp"
#include "src/core/provider/upstream.hpp"
#include "src/core/spec/text.hpp"
#include "src/support/kind_names.hpp"

namespace cistern::core {
namespace {

bool lists_kinds(const cistern_option &key) {
    if (key.type != CISTERN_OPTION_CHOICE) return false;
    const std::vector<std::string> choices = split(key.choices, '|');
    return std::all_of(choices.begin(), choices.end(), [](const std::string &choice) {
        return std::find(kind_names.begin() + 1, kind_names.end(), choice) != kind_names.end();
    });
}

// The core reads and sets these keys.
void check_meaning(const std::string &plugin, const cistern_option &key) {
    const std::string_view name = key.key;
    if (name == "memory" && !lists_kinds(key))
        refuse_key(plugin, name, "must be a choice among host, pinned, device and managed");
    if (name == "upstream" && key.type != CISTERN_OPTION_TEXT)
        refuse_key(plugin, name, "must be text, for it holds a spec");
    if (name == shareable_key.key)
        refuse_key(plugin, name, "is the core's, which passes CISTERN_CREATE_SHAREABLE instead");
}

void copy_setup(const cistern_provider_setup *given, Recipe &recipe) {
    cistern_provider_setup &setup = recipe.setup = read_request(given, "setup", sizeof(size_t));
    setup.struct_size = sizeof setup;
    if (setup.symbols == nullptr) {
        if (setup.symbol_count == 0) return;
        throw Error{CISTERN_INVALID_ARGUMENT, "the setup has a symbol_count but no symbols"};
    }
    recipe.symbols.assign(setup.symbols, setup.symbols + setup.symbol_count);
    for (cistern_symbol &symbol : recipe.symbols) {
        if (symbol.name != nullptr)
            symbol.name = recipe.symbol_names.emplace_back(symbol.name).c_str();
    }
    // An empty table is still a table, and its pointer is not null.
    recipe.symbols.emplace_back();
    setup.symbols = recipe.symbols.data();
}

// Two providers with different setups are different, whatever their specs say.
std::string identity_of(const cistern_provider &provider) {
    const cistern_provider_setup &setup = provider.recipe.setup;
    std::array<char, 96> text{};
    if (setup.context != nullptr || setup.device != nullptr) {
        (void)std::snprintf(text.data(), text.size(), " (setup %p %p)", setup.context,
                            setup.device);
    }
    if (provider.upstreams.empty()) return text.data();
    return std::string{text.data()} + " (on " + provider.upstreams.front()->canonical_spec + ")";
}

// above is how many providers are waiting to be made on top of this one.
ProviderReference create(const Spec &spec, const cistern_provider_setup *setup, bool is_observer,
                         size_t above);

ProviderReference create_named(std::string_view text, const cistern_provider_setup *setup,
                               size_t above) {
    const Spec spec = parse_spec(text);
    if (spec.provider == "auto") {
        throw Error{CISTERN_INVALID_ARGUMENT,
                    "auto names a pool; name a provider, or use cistern_pool_open"};
    }
    Keys keys = provider_keys(spec.provider);
    keys.push_back(shareable_key);
    refuse_unknown_keys(spec.settings, keys);
    return create(spec, setup, false, above);
}

size_t height_of(const cistern_provider &provider) {
    const auto &upstreams = without_fallback(provider).upstreams;
    return upstreams.empty() ? 1 : 1 + height_of(*upstreams.front());
}

void check_height(size_t height) {
    constexpr size_t tallest = 8;
    if (height <= tallest) return;
    throw Error{CISTERN_INVALID_ARGUMENT,
                "a stack has at most " + std::to_string(tallest) + " providers"};
}

// The setup's, or else the one that the provider's key "upstream" names.
void find_upstream(cistern_provider &provider, cistern_options &options, size_t above) {
    cistern_provider_setup &setup = provider.recipe.setup;
    const auto named = options.values.extract("upstream");
    if (setup.upstream != nullptr) {
        if (!named.empty() && provider.recipe.spec.settings.contains("upstream")) {
            throw Error{CISTERN_INVALID_ARGUMENT,
                        "both the spec and the setup give an upstream; leave one out"};
        }
        check(check_usable(*setup.upstream));
        check_height(above + 1 + height_of(*setup.upstream));
        provider.upstreams.push_back(retain(*setup.upstream));
    } else if (!named.empty()) {
        const std::string &text = named.mapped().text;
        check_height(above + 2);
        try {
            provider.upstreams.push_back(create_named(text, nullptr, above + 1));
        } catch (const Error &error) {
            // Only the level at fault is named, or the cause would not fit in the message.
            if (error.message.starts_with("upstream \"")) throw;
            throw Error{error.status, "upstream " + in_quotes(text) + ": " + error.message};
        }
        setup.upstream = provider.upstreams.front().get();
    }
}

bool asks_to_share(const Spec &spec) {
    const cistern_options options = resolve_options(spec.settings, {shareable_key}, 0);
    return option_number(&options, shareable_key.key) != 0;
}

// A stack is shareable along with its upstream, unless it has left the group out.
void settle_sharing(cistern_provider &provider, bool is_asked) {
    const bool inherits = !provider.upstreams.empty() && is_shareable(*provider.upstreams.front());
    provider.info.flags &= ~CISTERN_PROVIDER_SHAREABLE;
    if (!is_asked && !(inherits && is_present(provider.sharing))) return;
    if (cistern_provider_supports(&provider, CISTERN_FEATURE_SHARING) != CISTERN_OK)
        throw Error{CISTERN_UNSUPPORTED,
                    std::string{"it cannot be shareable: "} + cistern_last_error()};
    check(provider.sharing.identify_device(provider.sharing.state, provider.device_uuid.data()));
    provider.info.flags |= CISTERN_PROVIDER_SHAREABLE;
}

// The provider has its ops, its recipe and its upstreams.
ProviderReference start(std::unique_ptr<cistern_provider> provider, cistern_options options) {
    std::vector<cistern_upstream> &views = provider->upstream_views;
    for (const ProviderReference &upstream : provider->upstreams)
        views.push_back(view_of(*upstream));
    const Recipe &recipe = provider->recipe;
    const bool shares = asks_to_share(recipe.spec);
    const cistern_provider_args args{sizeof args,
                                     &assembly::services(),
                                     &options,
                                     &recipe.setup,
                                     recipe.spec.device,
                                     recipe.spec.sub_device,
                                     views.empty() ? nullptr : views.data(),
                                     (provider->is_observer ? CISTERN_CREATE_OBSERVER : 0) |
                                         (shares ? CISTERN_CREATE_SHAREABLE : 0)};
    check(provider->ops.create(&args, &provider->state));
    provider->created = true;
    read_info(*provider);
    read_groups(*provider);
    settle_sharing(*provider, shares);
    // The kind may have been left to the provider.
    options.values.try_emplace("memory",
                               cistern_options::Value{kind_names.at(provider->info.kind)});
    provider->canonical_spec = provider->name + identity_of(*provider) + canonical_text(options);

    return publish(std::move(provider));
}

ProviderReference create(const Spec &spec, const cistern_provider_setup *setup, bool is_observer,
                         size_t above) {
    auto provider = std::make_unique<cistern_provider>();
    provider->recipe.spec = spec;
    copy_setup(setup, provider->recipe);
    cistern_options options = resolve_options(spec.settings, provider_keys(spec.provider), 0);
    provider->ops = find_provider_ops(spec.provider);
    provider->plugin_name = plugin_name(spec.provider);
    provider->is_observer = is_observer;
    find_upstream(*provider, options, above);
    if (asks_to_share(spec) && !provider->upstreams.empty()) {
        ProviderReference &upstream = provider->upstreams.front();
        upstream = as_shareable(*upstream);
        provider->recipe.setup.upstream = upstream.get();
    }
    return start(std::move(provider), std::move(options));
}

}  // namespace

Keys provider_keys(const std::string &name) {
    const cistern_provider_ops ops = find_provider_ops(name);
    Keys keys = read_keys(name, ops.options, ops.option_count);
    for (const cistern_option &key : keys) check_meaning(name, key);
    return keys;
}

ProviderReference create_provider(const Spec &spec, const cistern_provider_setup *setup) {
    return create(spec, setup, false, 0);
}

ProviderReference create_observer(const std::string &name) {
    return create({name, -1, -1, {{"load_driver", "off"}}}, nullptr, true, 0);
}

ProviderReference create_like(const cistern_provider &model, Spec spec,
                              const ProviderReference &upstream) {
    cistern_provider_setup setup = model.recipe.setup;
    if (upstream != nullptr) setup.upstream = upstream.get();
    spec.settings.erase("upstream");
    return create_provider(spec, &setup);
}

ProviderReference create_with_memory(const cistern_provider &model, const std::string &memory) {
    Spec spec = model.recipe.spec;
    if (declares(provider_keys(spec.provider), "memory")) {
        spec.settings["memory"] = memory;
        return create_like(model, spec);
    }
    if (model.upstreams.empty())
        throw Error{CISTERN_UNSUPPORTED, model.name + " has only one kind"};
    return create_like(model, spec,
                       create_with_memory(without_fallback(*model.upstreams.front()), memory));
}

ProviderReference create_fallback(cistern_provider &provider, const std::string &memory) {
    auto stack = std::make_unique<cistern_provider>();
    stack->ops = assembly::fallback_provider;
    stack->plugin_name = provider.plugin_name;
    stack->recipe.spec = provider.recipe.spec;
    stack->upstreams.push_back(retain(provider));
    try {
        stack->upstreams.push_back(create_with_memory(provider, memory));
    } catch (const Error &error) {
        throw Error{error.status, "cannot fall back on " + memory + " memory: " + error.message};
    }
    return start(std::move(stack), {});
}

ProviderReference as_shareable(cistern_provider &provider) {
    if (is_shareable(provider)) return retain(provider);
    Spec spec = without_fallback(provider).recipe.spec;
    spec.settings[shareable_key.key] = "on";
    return create_like(without_fallback(provider), spec);
}

ProviderReference as_of_now(cistern_provider &provider) {
    if (!was_reset(provider)) return retain(provider);
    return create_like(provider, provider.recipe.spec,
                       provider.upstreams.empty()
                           ? nullptr
                           : as_of_now(without_fallback(*provider.upstreams.front())));
}

}  // namespace cistern::core

using namespace cistern::core;

cistern_status cistern_provider_create(const char *spec, const cistern_provider_setup *setup,
                                       cistern_provider **provider) {
    if (provider == nullptr) return fail_null(__func__, "provider");
    *provider = nullptr;
    if (spec == nullptr) return fail_null(__func__, "spec");
    cistern::assembly::start_runtime();
    return guarded_with_spec(spec, [&] {
        ProviderReference made = create_named(spec, setup, 0);
        commit(*made);
        *provider = made.release();
    });
}
