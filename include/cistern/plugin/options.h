/* The spec keys of a plugin. */
#ifndef CISTERN_PLUGIN_OPTIONS_H
#define CISTERN_PLUGIN_OPTIONS_H

#include <cistern/base.h>

CISTERN_BEGIN_DECLARATIONS

typedef enum cistern_option_type {
    CISTERN_OPTION_TEXT = 0,       /* a path or a name: case is kept */
    CISTERN_OPTION_CHOICE = 1,     /* its number is its place in choices, from 0 */
    CISTERN_OPTION_BOOLEAN = 2,    /* its number is 0 or 1 */
    CISTERN_OPTION_SIZE = 3,       /* its number is in bytes */
    CISTERN_OPTION_PERCENTAGE = 4, /* up to 100%; its number is in millionths */
    CISTERN_OPTION_INTEGER = 5,    /* a whole number from 0 */
    CISTERN_OPTION_FORCE_32_BITS = 0x7fffffff
} cistern_option_type;

/* A plugin declares its keys; the core parses them, and refuses a bad spec before create runs.
 * Two keys of a provider are the core's business too, if it declares them:
 *     memory    a choice among host, pinned, device and managed, which the core sets to get the
 *               same provider with that kind of memory
 *     upstream  text: the spec of the provider to wrap, which the core creates */
typedef struct cistern_option {
    size_t struct_size;
    const char *key; /* lower-case letters, digits and underscores */
    cistern_option_type type;
    const char *choices;       /* lower case, as "device|pinned|managed"; NULL for other types */
    const char *default_value; /* as a user would write it, or NULL for none */
} cistern_option;

/* The parsed values. They can be read, through the services, only during create. */
typedef struct cistern_options cistern_options;

CISTERN_END_DECLARATIONS

#endif
