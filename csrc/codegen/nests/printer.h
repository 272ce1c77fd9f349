/* What the parts that print a loop nest as C share.
 *
 * Statement 5 is the local `v5`, and memory 2 is the pointer `m2`. In a loop with lanes, a varying statement
 * is the vector `w5`, and a linear one is `v5` in the first lane and rises by `d5`. */
#ifndef BW_CODEGEN_NESTS_PRINTER_H
#define BW_CODEGEN_NESTS_PRINTER_H

#include "codegen/emitter.h"
#include "loops/nest.h"

/* The C of one nest. Its functions are named NEST(...), so that equal nests have equal text. */
typedef struct bw_printed_nest {
    bw_text functions;
    bw_text node_ids; /* the entries of bw_nest_run's table */
} bw_printed_nest;

void bw_print_nest(const bw_loop_nest *nest, bw_printed_nest *printed);

typedef struct bw_nest_printer {
    const bw_loop_nest *nest;
    bw_printed_nest *printed;
    bw_text *out;
    int node_count;
    const bw_stmt *lanes; /* the loop whose lanes are being printed, or NULL */
    bool is_in_tail;
} bw_nest_printer;

/* A value as a scalar. Within lanes, it is that of `lane`. */
bw_phrase bw_scalar_name(const bw_nest_printer *self, const bw_stmt *value);

/* Writes the expression of a pure statement, from the names of its arguments. */
void bw_put_pure_expression(bw_nest_printer *self, const bw_stmt *stmt, const bw_phrase arguments[]);

/* Writes the call of an APPLY, which gives a status and leaves its result in `result`. */
void bw_put_apply(bw_nest_printer *self, const bw_stmt *stmt);

/* Counts work in cycles, and polls if enough has been done. */
void bw_put_nest_work(bw_nest_printer *self, const char *turns, double cost_of_each,
                      const char *before_polling);

void bw_put_scalar_stmt(bw_nest_printer *self, const bw_stmt *stmt);

/* Writes a loop that takes its counter as near to `stop` as whole vectors go, or up to a vector that has to
 * be run one by one. */
void bw_put_lanes(bw_nest_printer *self, const bw_stmt *loop);

#endif
