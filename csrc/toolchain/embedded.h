/* The headers that generated code includes. setup.py copies their text into the engine. */
#ifndef BW_TOOLCHAIN_EMBEDDED_H
#define BW_TOOLCHAIN_EMBEDDED_H

typedef struct bw_embedded_file {
    const char *name; /* "folder/file" */
    const char *text;
} bw_embedded_file;

/* Ends with a NULL name. */
extern const bw_embedded_file bw_embedded_files[];

/* The SHA-256 of them all. */
extern const char bw_embedded_digest[];

#endif
