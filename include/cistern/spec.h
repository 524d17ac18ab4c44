/* Reading a spec as cistern_pool_open does, for programs that add to one or check it. */
#ifndef CISTERN_SPEC_H
#define CISTERN_SPEC_H

#include <cistern/status.h>
#include <stddef.h>

CISTERN_BEGIN_DECLARATIONS

/* Valid during the call that is given it. */
typedef struct cistern_setting {
    size_t struct_size;
    const char *key;   /* in lower case, with no spaces */
    const char *value; /* as a path or a name is read: without its quotes */
    const char *word;  /* as any other value is read: in lower case, with no spaces */
    const char *text;  /* "key=value", as a spec can have it */
} cistern_setting;

/* Checks the syntax, and then calls visit on each setting, by key. It loads no plugin, and so does
 * not know which keys are valid. */
CISTERN_API cistern_status cistern_spec_visit(const char *spec,
                                              void (*visit)(const cistern_setting *setting,
                                                            void *user_data),
                                              void *user_data);

/* A size as a spec has it, such as "8GiB" or "1.5GB"; but no percentage. */
CISTERN_API cistern_status cistern_size_parse(const char *text, size_t *bytes);

CISTERN_END_DECLARATIONS

#endif
