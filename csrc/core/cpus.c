#include "core/cpus.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static long lesser(long a, long b) {
    return a < b ? a : b;
}

static FILE *open_in(const char *folder, const char *name) {
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
}

/* The word at `position` of a file's first line, as a number. It is zero if there is none, as for "max". */
static long read_number(const char *folder, const char *name, int position) {
    FILE *file = open_in(folder, name);
    if (file == NULL) return 0;
    char line[64], *next = fgets(line, sizeof line, file);
    fclose(file);
    long number = 0;
    for (int i = 0; next != NULL && i <= position; i++)
        number = strtol(next, &next, 10);
    return number;
}

static long quota_of(const char *folder, bool is_unified) {
    const long time = read_number(folder, is_unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    if (time <= 0) return LONG_MAX;
    const long period = read_number(folder, is_unified ? "cpu.max" : "cpu.cfs_period_us", is_unified);
    return period > 0 ? (time - 1) / period + 1 : LONG_MAX;
}

/* A parent's quota binds too. And a container may see its own group at the top, under the host's path. */
static long least_quota_above(const char *root, const char *group, bool is_unified) {
    char folder[PATH_MAX];
    const int length =
        snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s%s/", root, is_unified ? "" : "/cpu", group);
    if (length >= PATH_MAX) return LONG_MAX;
    const char *top = folder + length - strlen(group) - 1;
    long least = LONG_MAX;
    for (char *slash = strrchr(top, '/'); slash != NULL; slash = strrchr(top, '/')) {
        *slash = '\0';
        least = lesser(least, quota_of(folder, is_unified));
    }
    return least;
}

static bool lists_cpu(char *controllers) {
    while (controllers != NULL) {
        if (strcmp(strsep(&controllers, ","), "cpu") == 0) return true;
    }
    return false;
}

long bw_cpu_quota(const char *root) {
    FILE *file = open_in(root, "proc/self/cgroup");
    if (file == NULL) return LONG_MAX;
    long least = LONG_MAX;
    char line[PATH_MAX]; /* number:controllers:group */
    while (fgets(line, sizeof line, file) != NULL) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        if (group == NULL) continue;
        const bool is_unified = controllers[0] == '\0';
        if (is_unified || lists_cpu(controllers))
            least = lesser(least, least_quota_above(root, group, is_unified));
    }
    fclose(file);
    return least;
}

long bw_usable_cpus(void) {
    long count = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) count = CPU_COUNT(&allowed);
#endif
    return lesser(count, bw_cpu_quota(""));
}
