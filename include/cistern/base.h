/* The version, and the macros that every other header needs. */
#ifndef CISTERN_BASE_H
#define CISTERN_BASE_H

#include <stddef.h>
#include <stdint.h>

#define CISTERN_VERSION_MAJOR 0
#define CISTERN_VERSION_MINOR 1
#define CISTERN_VERSION_PATCH 0

/* Only a shared library exports. A static copy stays private to the module that links it. A DLL
 * exports through its .def file. */
#if defined(CISTERN_BUILDING_SHARED) && !defined(_WIN32)
#define CISTERN_API __attribute__((visibility("default")))
#else
#define CISTERN_API
#endif

/* Inline C++ that calls a static copy must be private too, or the loader may give one module
 * another's. CMake's target and pkg-config --static define CISTERN_STATIC. */
#if defined(CISTERN_STATIC) && !defined(_WIN32)
#define CISTERN_MODULES_OWN [[gnu::visibility("hidden")]]
#else
#define CISTERN_MODULES_OWN
#endif

/* Has the compiler check a call's arguments against a format of C99, where it can. */
#if defined(__MINGW32__) && !defined(__clang__)
#define CISTERN_PRINTF(format_at, first_at) __attribute__((format(gnu_printf, format_at, first_at)))
#elif defined(__GNUC__)
#define CISTERN_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#else
#define CISTERN_PRINTF(format_at, first_at)
#endif

#ifdef __cplusplus
#define CISTERN_BEGIN_DECLARATIONS extern "C" {
#define CISTERN_END_DECLARATIONS }
#else
#define CISTERN_BEGIN_DECLARATIONS
#define CISTERN_END_DECLARATIONS
#endif

#endif
