// A buffer's shape and type of element.
#pragma once

#include <nanobind/ndarray.h>

#include <algorithm>
#include <vector>

#include "common.hpp"

namespace cistern::python {

struct Element {
    std::string_view name;
    const char *typestr;  // NumPy's
    nb::dlpack::dtype_code code;
    uint8_t bytes;
};

inline const Element &element_named(nb::handle dtype) {
    using enum nb::dlpack::dtype_code;
    static constexpr std::array<Element, 14> elements{{
        {"bool", "|b1", Bool, 1},
        {"int8", "|i1", Int, 1},
        {"int16", "<i2", Int, 2},
        {"int32", "<i4", Int, 4},
        {"int64", "<i8", Int, 8},
        {"uint8", "|u1", UInt, 1},
        {"uint16", "<u2", UInt, 2},
        {"uint32", "<u4", UInt, 4},
        {"uint64", "<u8", UInt, 8},
        {"float16", "<f2", Float, 2},
        {"float32", "<f4", Float, 4},
        {"float64", "<f8", Float, 8},
        {"complex64", "<c8", Complex, 8},
        {"complex128", "<c16", Complex, 16},
    }};
    const nb::str text{dtype};
    const std::string_view name = text.c_str();
    const auto *found = std::ranges::find(elements, name, &Element::name);
    if (found != elements.end()) return *found;
    std::string message = "no dtype '" + std::string{name} + "'; there are ";
    for (const Element &element : elements)
        message.append(&element == elements.data() ? "" : ", ").append(element.name);
    throw nb::value_error(message.c_str());
}

struct Form {
    Form(nb::handle shape, nb::handle dtype)
        : element{&element_named(dtype)}, bytes{element->bytes} {
        if (nb::isinstance<nb::int_>(shape) || !nb::isinstance<nb::iterable>(shape)) {
            extents.push_back(to_size(shape));
        } else {
            for (const nb::handle extent : shape) extents.push_back(to_size(extent));
        }
        // No pool has room for the largest size, and a later extent of 0 still undoes it.
        for (const size_t extent : extents) {
            if (__builtin_mul_overflow(bytes, extent, &bytes)) bytes = SIZE_MAX;
        }
    }

    [[nodiscard]] nb::tuple shape() const {
        nb::list all;
        for (const size_t extent : extents) all.append(extent);
        return nb::tuple{all};
    }

    const Element *element;
    size_t bytes;
    std::vector<size_t> extents;
};

}  // namespace cistern::python
