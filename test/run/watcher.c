/* Finds a function to patch, as UCX's library of this name does. */
#include <dlfcn.h>

__attribute__((visibility("default"))) void find_to_patch(const char *name, void **found) {
    *found = dlsym(RTLD_DEFAULT, name);
}
