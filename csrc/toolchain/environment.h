/* A copy of the process's environment. The compiling thread must not read the real one, which the application
 * may be changing. */
#ifndef BW_TOOLCHAIN_ENVIRONMENT_H
#define BW_TOOLCHAIN_ENVIRONMENT_H

/* Like `environ`, in one block for bw_free. NULL if memory runs out. */
char **bw_environment_copy(void);

/* `otherwise` if the variable is unset or empty. */
const char *bw_environment_get(char *const environment[], const char *name, const char *otherwise);

#endif
