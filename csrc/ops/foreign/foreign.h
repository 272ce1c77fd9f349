/* The inner loops of other libraries' ufuncs and gufuncs, which the `ufunc` ops run. */
#ifndef BW_OPS_FOREIGN_FOREIGN_H
#define BW_OPS_FOREIGN_FOREIGN_H

#include "ir/op.h"

#define BW_LOOP_OPERANDS 24
#define BW_LOOP_CORE_AXES 32 /* of all operands together */

typedef struct bw_foreign_loop bw_foreign_loop;

/* The outputs follow the inputs. An operand's last axes are its core, and the others broadcast. */
struct bw_foreign_loop {
    char name[64];
    int in_count, out_count;
    bw_dtype dtypes[BW_LOOP_OPERANDS];
    int core_ranks[BW_LOOP_OPERANDS];
    int core_starts[BW_LOOP_OPERANDS];      /* in `core_dimensions` */
    int core_dimensions[BW_LOOP_CORE_AXES]; /* for each core axis, which of the named sizes it has */
    int core_axis_count, dimension_count;
    int64_t fixed_sizes[BW_LOOP_CORE_AXES]; /* by dimension; negative for any size */

    /* Takes NumPy's arguments: `sizes` has the count and then each dimension, and `steps` each operand's and
     * then each core axis's. False if the loop raised an exception, which the host holds if it `may_raise`.
     */
    bool (*run)(const bw_foreign_loop *loop, char *data[], const int64_t sizes[], const int64_t steps[],
                bool may_raise);
};

/* Gives a loop the number by which ops name it. It must never be freed. Calls must not overlap. */
bw_status bw_foreign_loop_add(const bw_foreign_loop *loop, int64_t *number, bw_error *err);

/* Whether the loop with this number maps single elements, and has no core axes. */
bool bw_foreign_loop_is_elementwise(int64_t number);

#endif
