/* `A @ x` and `y @ A` with one large matrix, which a `paired_products` node reads from memory once for both.
 * `y` may be computed element by element from `A @ x`, as in `X.T @ (sigmoid(X @ w) - labels)`. The node
 * holds the two products, and those of the small ops between them that cannot come first. */
#ifndef BW_FUSE_PAIRED_PRODUCTS_H
#define BW_FUSE_PAIRED_PRODUCTS_H

#include "ir/graph.h"

/* Encloses what ends with this node, if it is the second of such a pair. `use_counts` is by value. */
bw_status bw_fuse_paired_products(bw_graph *graph, bw_node *node, int use_counts[], bw_error *err);

#endif
