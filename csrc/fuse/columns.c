/* The totals are cut into blocks of neighbours, and the terms of a block into *bands* of a few tiles. A task
 * folds one band. If a block has several, their partial totals are reduced afterwards. */
#include "fuse/columns.h"

#include "core/alloc.h"
#include "core/threads.h"
#include "kernels/loops/map.h"
#include "kernels/loops/reduce.h"
#include "ops/reductions/reductions.h"

enum {
    TILES_IN_BAND = 16,     /* which a float sum adds one after another */
    FEWEST_IN_A_TASK = 256, /* elements; fewer take longer to find than to store and read again */
};

typedef struct folding {
    bw_plan *plan;
    bw_dtype dtype;
    bw_combiner combiner;
    int64_t terms; /* of each total */
    int64_t block_width, blocks;
    int64_t tile_rows, band_rows, bands;
    char *totals; /* by kept row, then by band, then by column */
} folding;

static void fold_bands(void *context, int64_t begin, int64_t end) {
    const folding *self = context;
    const int64_t length = self->plan->length;
    for (int64_t task = begin; task < end; task++) {
        const int64_t band = task / self->blocks, column = task % self->blocks * self->block_width;
        const int64_t first_term = band % self->bands * self->band_rows;
        const bw_plan_block block = {.row = band / self->bands * self->terms + first_term,
                                     .rows = bw_lesser(self->band_rows, self->terms - first_term),
                                     .column = column,
                                     .columns = bw_lesser(self->block_width, length - column)};
        bw_plan_fold_block(self->plan, block, self->tile_rows,
                           self->totals + (band * length + column) * bw_dtype_size(self->dtype));
    }
}

static void cut_into_tasks(folding *self) {
    const int64_t length = self->plan->length, size = bw_dtype_size(self->dtype);
    self->block_width = bw_lesser(length, BW_WIDEST_ACROSS / size);
    self->blocks = (length - 1) / self->block_width + 1;
    self->tile_rows = BW_FOLDED_TILE_BYTES / (self->block_width * size);
    self->band_rows = bw_lesser(self->terms, TILES_IN_BAND * self->tile_rows);
    self->bands = (self->terms - 1) / self->band_rows + 1;
}

static void run_tasks(folding *self, char *totals) {
    const bw_plan *plan = self->plan;
    const int64_t tasks = plan->rows / self->terms * self->bands * self->blocks;
    const int64_t cost_of_each = plan->count / tasks * plan->group->cost;
    self->totals = totals;
    bw_parallel_for(tasks, bw_items_per_chunk(BW_CHUNK_PLAIN, cost_of_each), fold_bands, self);
}

static bw_status fold_through_partials(folding *self, const bw_tensor *out, bw_error *err) {
    const int64_t shape[] = {self->plan->rows / self->terms, self->bands, self->plan->length};
    bw_tensor partials;
    BW_TRY(bw_tensor_new(self->dtype, 3, shape, &partials, err));
    run_tasks(self, partials.data);
    const bw_status status = bw_reduce(self->combiner, &partials, 1U << 1, out->data, err);
    bw_tensor_release(&partials);
    return status;
}

/* Stores all the terms, as if the reduction were no member. */
static bw_status store_then_reduce(const folding *self, uint32_t axes, const bw_tensor *out, bw_error *err) {
    bw_plan *plan = self->plan;
    bw_tensor terms;
    BW_TRY(bw_tensor_new(self->dtype, plan->group->domain.rank, plan->shape, &terms, err));
    bw_plan_bind(plan, plan->group->operand_count - 1, &terms);
    bw_plan_arrange(plan, 0);
    bw_plan_run(plan);
    const bw_status status = bw_reduce(self->combiner, &terms, axes, out->data, err);
    bw_tensor_release(&terms);
    return status;
}

/* Binds the terms as if they lay on their totals, so that kept axes merge only if they do in the result. */
static int64_t bind_terms(bw_plan *plan, uint32_t axes, const bw_tensor *out) {
    bw_tensor stretched = {.data = out->data};
    int64_t stride = bw_dtype_size(out->dtype), terms = 1;
    for (int axis = plan->group->domain.rank - 1; axis >= 0; axis--) {
        if ((axes >> axis & 1) != 0) {
            terms *= plan->shape[axis];
        } else {
            stretched.strides[axis] = stride;
            stride *= plan->shape[axis];
        }
    }
    bw_plan_bind(plan, plan->group->operand_count - 1, &stretched);
    return terms;
}

bw_status bw_reduce_columns(const bw_call *call, bw_plan *plan) {
    const bw_node *member = plan->group->reduction;
    const uint32_t axes = bw_reduced_axes(member->attrs, member->attr_count);
    folding self = {
        .plan = plan, .dtype = member->results[0]->type->dtype, .combiner = (bw_combiner)member->op->variant};
    int64_t shape[BW_MAX_RANK];
    const int rank =
        bw_reduced_shape(plan->group->domain.rank, plan->shape, axes, member->attrs[0] != 0, shape);
    bw_tensor *out = bw_out(call, member->results[0]->position);
    BW_TRY(bw_tensor_new(self.dtype, rank, shape, out, call->err));

    self.terms = bind_terms(plan, axes, out);
    bw_plan_arrange(plan, axes);
    cut_into_tasks(&self);
    if (self.terms * self.block_width < FEWEST_IN_A_TASK)
        return store_then_reduce(&self, axes, out, call->err);
    if (self.bands > 1) return fold_through_partials(&self, out, call->err);
    run_tasks(&self, out->data);
    return BW_OK;
}
