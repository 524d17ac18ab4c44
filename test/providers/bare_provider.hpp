// The CUDA provider's ops with no core and no pool around them.
#pragma once

#include <cistern/cuda.h>
#include <cistern/plugin/plugin.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "test/providers/fixture.hpp"

namespace cistern::test {

class BareProvider {
public:
    explicit BareProvider(const Gpu &gpu, int device = 0) {
        driver_ = gpu.spec_suffix().empty() ? "" : simulated_library_path();
        const cistern_provider_setup setup = setup_with({});
        const cistern_provider_args args{sizeof args, &services(), nullptr, &setup,
                                         device,      -1,          nullptr, 0};
        if (ops.create(&args, &self) != CISTERN_OK) throw std::runtime_error(message());
        pages = group<cistern_virtual_memory_ops>(CISTERN_FEATURE_VIRTUAL_MEMORY);
        streams = group<cistern_stream_ops>(CISTERN_FEATURE_STREAMS);
        classification = group<cistern_classification_ops>(CISTERN_FEATURE_CLASSIFICATION);
    }

    BareProvider(const BareProvider &) = delete;
    ~BareProvider() { ops.destroy(self); }

    static std::string message() { return message_.data(); }

    cistern_stream_info describe_stream(void *stream) const {
        auto info = sized<cistern_stream_info>();
        EXPECT_EQ(streams->describe_stream(self, stream, &info), CISTERN_OK) << message();
        return info;
    }

    const cistern_provider_ops &ops = *cistern_plugin_cuda()->provider;
    void *self = nullptr;
    const cistern_virtual_memory_ops *pages;
    const cistern_stream_ops *streams;
    const cistern_classification_ops *classification;

private:
    template <typename Group>
    const Group *group(cistern_feature feature) const {
        const void *found = nullptr;
        ops.get_group(self, feature, &found);
        return static_cast<const Group *>(found);
    }

    static cistern_status fail(cistern_status status, const char *format, ...) {
        va_list values;
        va_start(values, format);
        (void)std::vsnprintf(message_.data(), message_.size(), format, values);
        va_end(values);
        return status;
    }

    static void log(cistern_log_level /*level*/, const char *format, ...) {
        ADD_FAILURE() << "it logged " << format;
    }

    // Device memory, from the chosen driver or else from one that it may load.
    static const cistern_services &services() {
        static const cistern_services table = [] {
            auto filled = sized<cistern_services>();
            filled.fail = fail;
            filled.log = log;
            filled.option_text = [](const cistern_options *, const char *key) -> const char * {
                if (std::string_view{key} == "memory") return "device";
                return driver_.empty() ? nullptr : driver_.c_str();
            };
            filled.option_number = [](const cistern_options *, const char *key) -> uint64_t {
                return std::string_view{key} == "load_driver" ? 1 : 0;
            };
            filled.bookkeeping_alloc = [](size_t size) { return std::calloc(1, size); };
            filled.bookkeeping_free = [](void *ptr, size_t) { std::free(ptr); };
            return filled;
        }();
        return table;
    }

    static inline thread_local std::array<char, 1024> message_{};
    static inline std::string driver_;
};

}  // namespace cistern::test
