// How a failed driver call reads, and which status it becomes.
#include <cistern/plugin/kit.hpp>
#include <cstdarg>

#include "providers/gpu/provider.hpp"

namespace cistern::gpu {
namespace {

class Text {
public:
    Text() = default;

    [[gnu::format(printf, 2, 3)]] explicit Text(const char *format, ...) noexcept {
        va_list values;
        va_start(values, format);
        (void)std::vsnprintf(text_.data(), text_.size(), format, values);
        va_end(values);
    }

    [[nodiscard]] const char *c_str() const noexcept { return text_.data(); }

private:
    std::array<char, 512> text_{};
};

// "cuMemMap gave error 999 (unknown error)"
Text account_of(Driver &driver, const Library &library, Result result) noexcept {
    if (result.code == worded_code) return Text{"%s", result.call};
    if (result.code == 0) return Text{"%s lacks %s", library.title(), result.call};
    const char *words = drivers_gone() ? nullptr : driver.explain(result.code);
    // Some vendors' codes are fields of bits.
    const Text code = result.code > UINT16_MAX ? Text{"%#x", static_cast<unsigned>(result.code)}
                                               : Text{"%d", result.code};
    if (words == nullptr) return Text{"%s gave error %s", result.call, code.c_str()};
    return Text{"%s gave error %s (%s)", result.call, code.c_str(), words};
}

cistern_status status_of(Outcome outcome) noexcept {
    switch (outcome) {
        case Outcome::out_of_memory:
            return CISTERN_OUT_OF_MEMORY;
        case Outcome::invalid:
            return CISTERN_INVALID_ARGUMENT;
        case Outcome::already_done:
            return CISTERN_BUSY;
        case Outcome::unsupported:
        case Outcome::declined:
        case Outcome::capturing:
        case Outcome::forked:
            return CISTERN_UNSUPPORTED;
        case Outcome::no_driver:
        case Outcome::no_device:
        case Outcome::not_initialized:
        case Outcome::exiting:
        case Outcome::reset:
            return CISTERN_UNAVAILABLE;
        default:
            return CISTERN_DRIVER_ERROR;
    }
}

Text cause_of(const Vendor &vendor, Driver &driver, const Library &library,
              Result result) noexcept {
    if (result.code == worded_code) return account_of(driver, library, result);
    switch (result.outcome) {
        case Outcome::capturing:
            return Text{
                "the stream, or one that it synchronises with, is being captured; end the capture "
                "first"};
        case Outcome::no_driver:
            return Text{
                "%s is only a stub of the %s driver; %s, and keep the stub off the "
                "library path",
                library.title(), vendor.title, vendor.remedy};
        case Outcome::no_device:
            return Text{
                "the %s driver sees no device; check that a GPU is present and that %s "
                "does not hide it",
                vendor.title, vendor.visibility_variable};
        case Outcome::already_done:
            return result.code == 0 ? Text{"the program has done that already"}
                                    : account_of(driver, library, result);
        case Outcome::declined:
            return Text{"%s cannot do that for this memory and device; the data is intact",
                        result.call};
        case Outcome::exiting:
            return Text{"the process is exiting, and the %s driver has shut down", vendor.title};
        case Outcome::reset:
            return Text{
                "the device has been reset since this pool first used it; close the pool, and open "
                "a new one"};
        case Outcome::forked:
            return Text{"the %s driver does not work in a forked child", vendor.title};
        case Outcome::not_initialized:
            return Text{"%s, as it does in a child forked after the driver has started",
                        account_of(driver, library, result).c_str()};
        default:
            return account_of(driver, library, result);
    }
}

}  // namespace

cistern_status Provider::report(const Action &action, Result result) noexcept {
    using enum Action::Kind;
    if (result.outcome == Outcome::not_ready) return CISTERN_BUSY;
    const bool gone = result.outcome == Outcome::exiting || result.outcome == Outcome::forked;
    if (gone && (action.kind == can_lapse || action.kind == orders_work)) return CISTERN_OK;
    if (result.outcome == Outcome::reset && action.kind == can_lapse) return CISTERN_OK;

    // Drivers call a size invalid that is merely far too large.
    const bool takes = action.kind == takes_memory || action.kind == takes_addresses;
    if (takes && result.outcome == Outcome::invalid) result.outcome = Outcome::out_of_memory;

    Text left;
    size_t free_bytes = 0;
    if (result.outcome == Outcome::out_of_memory && action.kind == takes_memory &&
        kind_ != CISTERN_MEMORY_PINNED && context_ != nullptr &&
        on_device([&] { return driver_.free_bytes(free_bytes); })) {
        left = Text{", with %s free on the device", kit::SizeText{free_bytes}.c_str()};
    }
    const Text size = action.bytes == 0 ? Text{} : Text{" %s", kit::SizeText{action.bytes}.c_str()};
    return services_.fail(status_of(result.outcome), "cannot %s%s: %s%s", action.what, size.c_str(),
                          cause_of(vendor_, driver_, library_, result).c_str(), left.c_str());
}

void Provider::warn(Result result) noexcept {
    if (result.outcome == Outcome::exiting) return;
    services_.log(CISTERN_LOG_WARNING, "%s device %d: cannot clean up: %s", vendor_.title, device_,
                  account_of(driver_, library_, result).c_str());
}

}  // namespace cistern::gpu
