#include "src/cli/report/model.hpp"

#include <cistern/plugin/plugin.h>
#include <cistern/registry.h>

#include <cistern/plugin/kit.hpp>

#include "src/cli/errors.hpp"

namespace cistern::cli {
namespace {

constexpr size_t model_page_bytes = size_t{2} << 20;

struct Model {
    const cistern_services *services;
    uintptr_t next = uintptr_t{1} << 60;  // where no process has memory
};

cistern_status take_addresses(void *provider, size_t size, void **base) {
    Model &model = *static_cast<Model *>(provider);
    if (size > (uintptr_t{1} << 62) - model.next)
        return model.services->fail(CISTERN_OUT_OF_MEMORY, "no GPU is that large");
    *base = reinterpret_cast<void *>(model.next);
    model.next += kit::align_up(size, model_page_bytes);
    return CISTERN_OK;
}

constexpr auto succeed = [](auto... /*arguments*/) { return CISTERN_OK; };

constexpr cistern_virtual_memory_ops model_pages{
    .struct_size = sizeof model_pages,
    .reserve = take_addresses,
    .unreserve = succeed,
    .create_page =
        [](void *provider, size_t /*size*/, cistern_page *page) {
            *page = static_cast<Model *>(provider)->next += model_page_bytes;
            return CISTERN_OK;
        },
    .release_page = succeed,
    .map = succeed,
    .unmap = succeed,
    .reserve_at = [](auto... /*arguments*/) { return CISTERN_BUSY; }};

constexpr cistern_provider_ops model_ops{
    .struct_size = sizeof model_ops,
    .create =
        [](const cistern_provider_args *args, void **provider) {
            *provider = kit::create<Model>(*args->services, args->services);
            return *provider == nullptr ? CISTERN_OUT_OF_MEMORY : CISTERN_OK;
        },
    .destroy =
        [](void *provider) {
            kit::destroy(*static_cast<Model *>(provider)->services, static_cast<Model *>(provider));
        },
    .describe =
        [](void * /*provider*/, cistern_provider_info *info) {
            info->kind = CISTERN_MEMORY_DEVICE;
            info->device_name = "a model of a CUDA device";
            info->total_bytes = size_t{16} << 40;
            info->alignment_bytes = 256;
            info->granularity_bytes = model_page_bytes;
            info->flags = CISTERN_PROVIDER_ALIASES_PAGES | CISTERN_PROVIDER_GENTLE_FREE;
            return CISTERN_OK;
        },
    .alloc = take_addresses,
    .free = succeed,
    .get_group =
        [](void *provider, cistern_feature feature, const void **ops) {
            *ops = &model_pages;
            if (feature == CISTERN_FEATURE_VIRTUAL_MEMORY) return CISTERN_OK;
            return static_cast<Model *>(provider)->services->fail(CISTERN_UNSUPPORTED,
                                                                  "the model has only addresses");
        }};

constexpr cistern_plugin model_plugin{sizeof model_plugin, CISTERN_PLUGIN_ABI_VERSION,
                                      "model_of_a_gpu", &model_ops, nullptr};

}  // namespace

const char *register_model() {
    check(cistern_plugin_register(&model_plugin));
    return model_plugin.name;
}

}  // namespace cistern::cli
