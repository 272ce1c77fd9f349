/* What the engine and a compiled library give each other. */
#ifndef BW_CODEGEN_LIBRARY_H
#define BW_CODEGEN_LIBRARY_H

#include "kernels/linalg/gemm.h"
#include "loops/runtime.h"
#include "vm/frame.h"

/* The engine exports no symbols, so it hands over these. */
typedef struct bw_engine {
    bw_status (*call)(bw_frame *frame, int32_t position);
    bw_status (*poll)(bw_frame *frame);
    bw_status (*reserve)(bw_frame *frame, int32_t site);
    bw_status (*buffer_new)(size_t bytes, bw_buffer **out, bw_error *err);
    void (*buffer_destroy)(bw_buffer *buffer);
    void (*gemm_run)(const bw_gemm *gemm);
    bw_status (*invariant_run)(const bw_gemm *gemm, bw_buffer **memo, bw_error *err);
    void (*list_retain)(bw_list *list);
    void (*list_release)(bw_list *list);
    const bw_nest_services *nests;
} bw_engine;

/* The library's one export. It puts the library's functions into the program's slots. */
#define BW_LIBRARY_INSTALL "bw_install"
typedef void (*bw_library_install)(const bw_engine *engine, const bw_program *program);

#endif
