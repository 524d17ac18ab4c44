// Cistern for C++17. It is header-only, over the C API.
#ifndef CISTERN_CISTERN_HPP
#define CISTERN_CISTERN_HPP

#include <cistern/cxx/allocator.hpp>
#include <cistern/cxx/array.hpp>
#include <cistern/cxx/buffer.hpp>

#endif
