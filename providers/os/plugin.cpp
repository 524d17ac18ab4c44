// The providers os and file as the core sees them: their keys, and what they offer.
#include "providers/os/os.hpp"
#include "providers/os/state.hpp"
#include "src/support/try.hpp"

namespace cistern::os {
namespace {

void destroy(void *provider) {
    kit::destroy(State::from(provider).services, &State::from(provider));
}

// Only the provider file has a path, and only os a name for shared memory.
cistern_status configure(State &state, const cistern_options *options, bool needs_path) {
    const cistern_services &services = state.services;
    const char *path = services.option_text(options, "path");
    const char *name = services.option_text(options, "shm_name");
    const size_t size = services.option_number(options, "size");
    if (needs_path && path == nullptr)
        return services.fail(CISTERN_INVALID_ARGUMENT,
                             "file needs a file or a folder, as in file,path=/scratch,size=1GiB");
    if (size != 0 && path == nullptr && name == nullptr)
        return services.fail(CISTERN_INVALID_ARGUMENT,
                             "size goes with shm_name; to cap a pool, use limit");
    CISTERN_TRY(state.paging.read(services, options, state.is_shareable || name != nullptr));
    if (path != nullptr) return state.file.choose(path, false, size);
    return name == nullptr ? CISTERN_OK : state.file.choose(name, true, size);
}

template <bool IsFile>
cistern_status create(const cistern_provider_args *args, void **provider) {
    const cistern_services &services = *args->services;
    const cistern_provider_setup &setup = *args->setup;
    const char *name = IsFile ? "file" : "os";
    if (args->device >= 0)
        return services.fail(CISTERN_INVALID_ARGUMENT,
                             "%s has no devices; write it without a number", name);
    if (setup.context != nullptr || setup.device != nullptr || setup.symbol_count != 0 ||
        setup.upstream != nullptr)
        return services.fail(CISTERN_INVALID_ARGUMENT,
                             "%s takes no context, device, ops table or upstream", name);
    auto *state =
        kit::create<State>(services, services, (args->flags & CISTERN_CREATE_SHAREABLE) != 0);
    if (state == nullptr) return CISTERN_OUT_OF_MEMORY;
    const cistern_status status = configure(*state, args->options, IsFile);
    if (status == CISTERN_OK) *provider = state;
    if (status != CISTERN_OK) destroy(state);
    return status;
}

cistern_status describe(void *provider, cistern_provider_info *info) {
    State &state = State::from(provider);
    size_t available_bytes = 0;
    state.services.host_capacity(&info->total_bytes, &available_bytes);
    info->device_name = "host";
    info->kind = CISTERN_MEMORY_HOST;
    info->device = -1;
    if (state.file.is_chosen()) {
        info->total_bytes = state.file.size();
        info->flags = CISTERN_PROVIDER_SHARED_MAPPING;
    } else if (state.is_shareable) {
        info->flags = CISTERN_PROVIDER_SHARED_MAPPING | CISTERN_PROVIDER_ALIASES_PAGES;
    }
    info->granularity_bytes = state.paging.page_bytes;
    info->alignment_bytes =
        state.paging.huge == Paging::Huge::reserved ? state.paging.page_bytes : system_page_bytes();
    return CISTERN_OK;
}

cistern_status free(void *provider, void *ptr, size_t size) {
    State &state = State::from(provider);
    if (!state.file.is_chosen()) return free_anonymous(provider, ptr, size);
    state.paging.undo(ptr, size);
    state.file.extents().put_back(ptr, size);
    return CISTERN_OK;
}

cistern_status alloc(void *provider, size_t size, void **ptr) {
    State &state = State::from(provider);
    if (!state.file.is_chosen()) return alloc_anonymous(provider, size, ptr);
    void *base = nullptr;
    CISTERN_TRY(state.file.take(size, &base));
    const cistern_status status = state.paging.apply(state.services, base, size);
    if (status == CISTERN_OK) *ptr = base;
    if (status != CISTERN_OK) free(provider, base, size);
    return status;
}

cistern_status get_group(void *provider, cistern_feature feature, const void **ops) {
    const State &state = State::from(provider);
    if (feature == CISTERN_FEATURE_SHARING || feature == CISTERN_FEATURE_PAGE_SHARING)
        return get_sharing_group(state, feature, ops);
    if (feature != CISTERN_FEATURE_VIRTUAL_MEMORY)
        return state.services.fail(CISTERN_UNSUPPORTED,
                                   "os is plain host memory, which needs no driver or streams");
    if (state.file.is_chosen())
        return state.services.fail(CISTERN_UNSUPPORTED,
                                   "its memory is one file, which is mapped whole");
    *ops = &virtual_memory_of(state);
    return CISTERN_OK;
}

cistern_status available(void *provider, size_t *available_bytes) {
    State &state = State::from(provider);
    size_t total_bytes = 0;
    if (state.file.is_chosen()) {
        *available_bytes = state.file.extents().free_bytes();
    } else {
        state.services.host_capacity(&total_bytes, available_bytes);
    }
    return CISTERN_OK;
}

template <bool (*call)(void *, size_t)>
cistern_status if_on_demand(void *provider, void *ptr, size_t size) {
    return State::from(provider).is_on_demand() && call(ptr, size) ? CISTERN_OK
                                                                   : CISTERN_UNSUPPORTED;
}

// A private page is only its addresses, so it can be in two places for as long as a copy takes.
cistern_status move_page(void *provider, cistern_page page, void *from, void *to, size_t size) {
    const State &state = State::from(provider);
    if (state.is_shareable) return CISTERN_UNSUPPORTED;
    const cistern_virtual_memory_ops &pages = virtual_memory_of(state);
    if (!state.is_on_demand() || !remap_private(provider, from, to, size)) {
        CISTERN_TRY(pages.map(provider, to, page, size));
        std::memcpy(to, from, size);
    }
    // The contents are safe. If this fails, the old addresses only stay accessible.
    pages.unmap(provider, from, page, size);
    return CISTERN_OK;
}

constexpr cistern_option key(const char *name, cistern_option_type type,
                             const char *choices = nullptr, const char *usual = nullptr) {
    return {sizeof(cistern_option), name, type, choices, usual};
}

// Each provider has a run of these: os all but the last, and file the last five.
constexpr std::array keys{
    key("huge_pages", CISTERN_OPTION_CHOICE, "system|never|transparent|explicit", "system"),
    key("huge_page_size", CISTERN_OPTION_SIZE),
    key("shm_name", CISTERN_OPTION_TEXT),
    key("memory", CISTERN_OPTION_CHOICE, "host", "host"),
    key("prefault", CISTERN_OPTION_BOOLEAN, nullptr, "off"),
    key("lock", CISTERN_OPTION_BOOLEAN, nullptr, "off"),
    key("size", CISTERN_OPTION_SIZE),
    key("path", CISTERN_OPTION_TEXT)};

template <bool IsFile>
constexpr cistern_provider_ops provider_ops{
    .struct_size = sizeof(cistern_provider_ops),
    .options = &keys[IsFile ? keys.size() - 5 : 0],
    .option_count = IsFile ? 5 : keys.size() - 1,
    .create = create<IsFile>,
    .destroy = destroy,
    .describe = describe,
    .alloc = alloc,
    .free = free,
    .get_group = get_group,
    .available = available,
    .commit = [](void *provider) { return State::from(provider).file.commit(); },
    .discard = if_on_demand<drop_private>,
    .zero = if_on_demand<zero_private>,
    .move_page = move_page,
};

}  // namespace

constinit const cistern_plugin plugin{sizeof plugin, CISTERN_PLUGIN_ABI_VERSION, "os",
                                      &provider_ops<false>, nullptr};
constinit const cistern_plugin file_plugin{sizeof file_plugin, CISTERN_PLUGIN_ABI_VERSION, "file",
                                           &provider_ops<true>, nullptr};

}  // namespace cistern::os
