/* A small shell script, the keeper, makes the temporary folder and runs the compiler in it. It holds one end
 * of a socket, and cleans up when the other end closes. So nothing stays behind even if we are killed. */
#include "toolchain/toolchain.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/alloc.h"
#include "core/isa.h"
#include "toolchain/cache.h"
#include "toolchain/embedded.h"
#include "toolchain/environment.h"

enum { TICK_MS = 5, TIME_LIMIT_S = 120, MAX_ARGUMENTS = 48 };

/* It says where the folder is, waits for a line, then says how the compiler ended. */
static const char keeper_script[] =
    "trap '' PIPE\n"
    "folder=$(command -p mktemp -d \"$1/branchwise-XXXXXXXX\") || exit\n"
    "shift\n"
    "echo \"$folder\"\n"
    "if read -r line; then\n"
    "    (cd \"$folder\" && TMPDIR=. ZIG_LOCAL_CACHE_DIR=. \"$@\" >log 2>&1; echo $?) &\n"
    "    read -r line\n"
    "fi\n"
    "trap '' TERM\n"
    "kill -s TERM -- -$$\n"
    "wait\n"
    "command -p rm -rf \"$folder\" || { command -p sleep 1; command -p rm -rf \"$folder\"; }\n";

/* The flags that decide results are those of the engine's own kernels. */
static const char *const common_flags[] = {"-std=c11",
                                           "-O2",
                                           "-ftree-vectorize",
                                           "-falign-loops=32",
                                           "-ffp-contract=off",
                                           "-fno-strict-aliasing",
                                           "-fno-math-errno",
                                           "-fno-trapping-math",
                                           "-fvisibility=hidden",
                                           "-fPIC",
                                           "-shared",
                                           "-pipe",
                                           "-w",
                                           "-I.",
                                           "-o",
                                           "program.so",
                                           "program.c",
                                           "-lm",
                                           NULL};
/* Zig's is a command of `zig`, and would build for this very CPU, with debugging information. */
static const char *const zig_flags[] = {"cc", "-mcpu=baseline", "-g0", "-s", NULL};
static const char *const avx2_flags[] = {"-mavx2", "-mfma", NULL};
static const char *const avx512_flags[] = {"-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl", NULL};

/* Held while a fork would give the child the socket unnoticed, or the dynamic loader half way. */
static pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER;
static int keeper_socket = -1;

static char spare_compiler[PATH_MAX];

typedef struct build {
    char *const *environment;
    const atomic_bool *is_cancelled;
    bw_error *err;
    pid_t keeper;
    char compiler[PATH_MAX];
    char folder[PATH_MAX];
    bw_digest key; /* in the cache */
} build;

#define give_up(self, ...) bw_fail((self)->err, BW_REFUSAL, __VA_ARGS__)

void bw_toolchain_before_fork(void) {
    pthread_mutex_lock(&fork_lock);
}

static void close_socket(void) {
    if (keeper_socket >= 0) close(keeper_socket);
    keeper_socket = -1;
}

void bw_toolchain_after_fork(bool is_child) {
    if (is_child) close_socket();
    pthread_mutex_unlock(&fork_lock);
}

static bool is_program(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISREG(facts.st_mode) && access(path, X_OK) == 0;
}

/* Relative entries of PATH are passed over: what runs must not depend on the working directory. */
static bool find_program(build *self, const char *name) {
    char *path = self->compiler;
    if (name[0] == '/') return snprintf(path, PATH_MAX, "%s", name) < PATH_MAX && is_program(path);
    for (const char *entry = bw_environment_get(self->environment, "PATH", "/usr/bin:/bin");
         *entry != '\0';) {
        int length = (int)strcspn(entry, ":");
        if (entry[0] == '/' && snprintf(path, PATH_MAX, "%.*s/%s", length, entry, name) < PATH_MAX &&
            is_program(path))
            return true;
        entry += length + (entry[length] == ':');
    }
    return false;
}

void bw_toolchain_set_spare(const char *path) {
    snprintf(spare_compiler, sizeof spare_compiler, "%s", path);
}

static bw_status find_compiler(build *self) {
    const char *chosen = bw_environment_get(self->environment, "BRANCHWISE_CC", NULL);
    if (chosen != NULL) {
        if (find_program(self, chosen)) return BW_OK;
        return give_up(self, "the C compiler that BRANCHWISE_CC names, %.200s, was not found", chosen);
    }
    static const char *const usual[] = {"cc", "gcc", "clang"};
    for (size_t i = 0; i < sizeof usual / sizeof usual[0]; i++) {
        if (find_program(self, usual[i])) return BW_OK;
    }
    if (spare_compiler[0] == '/' && find_program(self, spare_compiler)) return BW_OK;
    return give_up(self, "no C compiler (cc, gcc or clang) is on PATH; `pip install ziglang` brings one");
}

static void append_flags(const char *arguments[], const char *const flags[]) {
    while (*arguments != NULL)
        arguments++;
    while (*flags != NULL)
        *arguments++ = *flags++;
}

static void append_all_flags(const build *self, const char *arguments[MAX_ARGUMENTS]) {
    if (strcmp(strrchr(self->compiler, '/'), "/zig") == 0) append_flags(arguments, zig_flags);
    append_flags(arguments, common_flags);
    const bw_isa isa = bw_isa_current();
    if (isa == BW_ISA_AVX2 || isa == BW_ISA_AVX512) append_flags(arguments, avx2_flags);
    if (isa == BW_ISA_AVX512) append_flags(arguments, avx512_flags);
}

/* Covers all that decides the compiler's output. The compiler is known by its file, since asking for its
 * version would take longer than all the rest. Of the CPU, only what the flags name matters. */
static bw_digest make_key(const build *self, const char *source) {
    struct stat compiler = {0};
    struct utsname system = {0};
    stat(self->compiler, &compiler);
    uname(&system);
    const int64_t stamp[] = {compiler.st_size, compiler.st_mtime};
    const char *texts[MAX_ARGUMENTS] = {source, bw_embedded_digest, system.sysname, system.machine,
                                        self->compiler};
    append_all_flags(self, texts);
    bw_sha256 hash = bw_sha256_start();
    bw_sha256_add(&hash, stamp, sizeof stamp);
    for (const char **text = texts; *text != NULL; text++)
        bw_sha256_add(&hash, *text, strlen(*text) + 1);
    return bw_sha256_finish(&hash);
}

/* The keeper leads a process group of its own, which Ctrl-C does not reach and which it can end as a whole.
 * Returns an errno. */
static int spawn_keeper(build *self, const char *const arguments[], int its_socket) {
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    int failure = posix_spawn_file_actions_init(&files);
    if (failure != 0) return failure;
    failure = posix_spawnattr_init(&attributes);
    if (failure == 0) {
        posix_spawnattr_setflags(&attributes,
                                 POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
        posix_spawnattr_setsigmask(&attributes, &none);
        posix_spawnattr_setsigdefault(&attributes, &all);
        failure = posix_spawn_file_actions_adddup2(&files, its_socket, STDIN_FILENO);
        if (failure == 0) failure = posix_spawn_file_actions_adddup2(&files, its_socket, STDOUT_FILENO);
        if (failure == 0)
            failure = posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
        if (failure == 0)
            failure = posix_spawn(&self->keeper, "/bin/sh", &files, &attributes, (char *const *)arguments,
                                  self->environment);
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&files);
    return failure;
}

static bool open_sockets(int ends[2]) {
#ifdef SOCK_CLOEXEC
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
#else
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) return false;
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    return true;
#endif
}

static bw_status start_keeper(build *self, const char *parent_folder) {
    const char *arguments[MAX_ARGUMENTS] = {"sh", "-c", keeper_script, "sh", parent_folder, self->compiler};
    append_all_flags(self, arguments);

    int ends[2];
    pthread_mutex_lock(&fork_lock);
    int failure = open_sockets(ends) ? 0 : errno;
    if (failure == 0) {
        keeper_socket = ends[0];
        failure = spawn_keeper(self, arguments, ends[1]);
        close(ends[1]);
        if (failure != 0) close_socket();
    }
    pthread_mutex_unlock(&fork_lock);
    return failure == 0 ? BW_OK : give_up(self, "a compiler could not be started: %s", strerror(failure));
}

static void stop_keeper(const build *self) {
    pthread_mutex_lock(&fork_lock);
    shutdown(keeper_socket, SHUT_RDWR); /* a process that is being spawned may still have a copy */
    close_socket();
    pthread_mutex_unlock(&fork_lock);
    while (waitpid(self->keeper, NULL, 0) < 0 && errno == EINTR) {
    }
}

/* Gives an empty line if the keeper has ended. */
static bw_status read_line(build *self, char line[], size_t size) {
    size_t length = 0;
    for (int ticks = 0; ticks < TIME_LIMIT_S * 1000 / TICK_MS;) {
        if (atomic_load(self->is_cancelled)) return give_up(self, "the compiler was stopped");
        if (poll(&(struct pollfd){.fd = keeper_socket, .events = POLLIN}, 1, TICK_MS) <= 0) {
            ticks++;
            continue;
        }
        bool has_ended = length == size || read(keeper_socket, &line[length], 1) != 1;
        if (has_ended || line[length] == '\n') {
            line[has_ended ? 0 : length] = '\0';
            return BW_OK;
        }
        length++;
    }
    return give_up(self, "the compiler took more than %d seconds", TIME_LIMIT_S);
}

static bool path_in_folder(const build *self, const char *name, char path[PATH_MAX]) {
    errno = ENAMETOOLONG;
    return snprintf(path, PATH_MAX, "%s/%s", self->folder, name) < PATH_MAX;
}

/* Sets errno on failure. */
static bool write_file(const build *self, const char *name, const char *text) {
    char path[PATH_MAX];
    if (!path_in_folder(self, name, path)) return false;
    for (char *slash = path + strlen(self->folder); (slash = strchr(slash + 1, '/')) != NULL;) {
        *slash = '\0';
        if (mkdir(path, 0700) != 0 && errno != EEXIST) return false;
        *slash = '/';
    }
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0) return false;
    const bool is_written = bw_write_all(file, text, strlen(text));
    return close(file) == 0 && is_written;
}

static bw_status write_sources(build *self, const char *source) {
    bool is_written = write_file(self, "program.c", source);
    for (const bw_embedded_file *file = bw_embedded_files; is_written && file->name != NULL; file++)
        is_written = write_file(self, file->name, file->text);
    return is_written ? BW_OK : give_up(self, "the temporary folder cannot be written: %s", strerror(errno));
}

/* Quotes the first line of the compiler's output that speaks of an error, or else its first. */
static bw_status report_compiler_failure(build *self) {
    char path[PATH_MAX], log[4096] = "";
    int file = path_in_folder(self, "log", path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file >= 0) {
        if (read(file, log, sizeof log - 1) < 0) log[0] = '\0';
        close(file);
    }
    const char *line = strstr(log, "error");
    if (line == NULL) line = log;
    while (line > log && line[-1] != '\n')
        line--;
    return give_up(self, "%.200s failed%s%.*s", self->compiler, log[0] != '\0' ? ": " : "",
                   (int)strcspn(line, "\n"), line);
}

static void *load(const char *path) {
    pthread_mutex_lock(&fork_lock);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    pthread_mutex_unlock(&fork_lock);
    return library;
}

static void add_to_cache(const build *self, const char *path) {
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    bw_bytes contents = {0};
    if (bw_read_all(file, BW_LARGEST_CACHED_BYTES, &contents))
        bw_cache_write(self->environment, &self->key, contents);
    bw_free(contents.data);
    close(file);
}

static bw_status load_output(build *self, void **library) {
    char path[PATH_MAX];
    if (!path_in_folder(self, "program.so", path)) return give_up(self, "TMPDIR is too long");
    *library = load(path);
    if (*library == NULL)
        return give_up(self,
                       "compiled code cannot be loaded (set TMPDIR to a folder that allows programs): %s",
                       dlerror());
    add_to_cache(self, path);
    return BW_OK;
}

/* What runs is a copy of the bytes that were checked, which nothing done to the cache can change. The loader
 * knows a library by its path, so that holds the key. */
static void *load_from_cache(const build *self) {
    bw_bytes contents;
    if (!bw_cache_read(self->environment, &self->key, &contents)) return NULL;
    char path[PATH_MAX];
    const char *folder = bw_environment_get(self->environment, "TMPDIR", "/tmp");
    const bool fits =
        snprintf(path, sizeof path, "%s/branchwise-%s-XXXXXX", folder, self->key.hex) < PATH_MAX;
    const int file = fits ? mkostemp(path, O_CLOEXEC) : -1;
    void *library = NULL;
    if (file >= 0) {
        const bool is_written = bw_write_all(file, contents.data, contents.size);
        if (close(file) == 0 && is_written) library = load(path);
        unlink(path);
    }
    bw_free(contents.data);
    return library;
}

static bw_status build_with_keeper(build *self, const char *parent_folder, const char *source,
                                   void **library) {
    BW_TRY(read_line(self, self->folder, sizeof self->folder));
    if (self->folder[0] == '\0')
        return give_up(self, "no folder can be made in %.200s (set TMPDIR to a writable one)", parent_folder);
    BW_TRY(write_sources(self, source));
    char exit_status[8] = "";
    if (write(keeper_socket, "\n", 1) == 1) BW_TRY(read_line(self, exit_status, sizeof exit_status));
    return strcmp(exit_status, "0") == 0 ? load_output(self, library) : report_compiler_failure(self);
}

void *bw_toolchain_recall(const char *source, char *const environment[]) {
    bw_error unused;
    build self = {.environment = environment, .err = &unused};
    if (find_compiler(&self) != BW_OK) return NULL;
    self.key = make_key(&self, source);
    return load_from_cache(&self);
}

bw_status bw_toolchain_build(const char *source, char *const environment[], const atomic_bool *is_cancelled,
                             void **library, bw_error *err) {
    build self = {.environment = environment, .is_cancelled = is_cancelled, .err = err};
    BW_TRY(find_compiler(&self));
    self.key = make_key(&self, source);
    *library = load_from_cache(&self); /* another graph or process may have compiled it by now */
    if (*library != NULL) return BW_OK;
    char parent_folder[PATH_MAX];
    const char *named = bw_environment_get(environment, "TMPDIR", "/tmp");
    if (realpath(named, parent_folder) == NULL || strchr(parent_folder, '\n') != NULL)
        return give_up(&self, "no folder can be made in %.200s (set TMPDIR to a writable one)", named);
    BW_TRY(start_keeper(&self, parent_folder));
    bw_status status = build_with_keeper(&self, parent_folder, source, library);
    stop_keeper(&self);
    return status;
}

void bw_toolchain_unload(void *library) {
    pthread_mutex_lock(&fork_lock);
    dlclose(library);
    pthread_mutex_unlock(&fork_lock);
}
