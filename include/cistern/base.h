/* The version, and the macros that every other header needs. */
#ifndef CISTERN_BASE_H
#define CISTERN_BASE_H

#include <stddef.h>
#include <stdint.h>

#define CISTERN_VERSION_MAJOR 0
#define CISTERN_VERSION_MINOR 1
#define CISTERN_VERSION_PATCH 0

/* Only a shared library exports. A static copy stays private to the module that links it. */
#ifdef CISTERN_BUILDING_SHARED
#define CISTERN_API __attribute__((visibility("default")))
#else
#define CISTERN_API
#endif

#ifdef __cplusplus
#define CISTERN_BEGIN_DECLARATIONS extern "C" {
#define CISTERN_END_DECLARATIONS }
#else
#define CISTERN_BEGIN_DECLARATIONS
#define CISTERN_END_DECLARATIONS
#endif

#endif
