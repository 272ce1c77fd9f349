#include "toolchain/environment.h"

#include <string.h>

#include "core/alloc.h"

extern char **environ; // NOLINT(readability-redundant-declaration): not every unistd.h has it

char **bw_environment_copy(void) {
    size_t count = 0, bytes = 0;
    while (environ != NULL && environ[count] != NULL)
        bytes += strlen(environ[count++]) + 1;
    char **copy = bw_malloc((count + 1) * sizeof *copy + bytes, 1);
    if (copy == NULL) return NULL;
    char *next = (char *)(copy + count + 1);
    for (size_t i = 0; i < count; i++) {
        copy[i] = next;
        next = stpcpy(next, environ[i]) + 1;
    }
    copy[count] = NULL;
    return copy;
}

const char *bw_environment_get(char *const environment[], const char *name, const char *otherwise) {
    const size_t length = strlen(name);
    for (char *const *entry = environment; *entry != NULL; entry++) {
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=' && (*entry)[length + 1] != '\0')
            return *entry + length + 1;
    }
    return otherwise;
}
