/* The graph as people read it. */
#ifndef BW_IR_PRINT_H
#define BW_IR_PRINT_H

#include "ir/graph.h"

/* The caller frees `*out` with bw_free. A site without a label gets no comment. */
bw_status bw_graph_format(const bw_graph *graph, const char *const site_labels[], int label_count, char **out,
                          bw_error *err);

#endif
