/* The kept axes are cut into blocks of neighbouring totals, and each block folds the reduced axes in turn. If
 * the blocks are too few to occupy the threads, the outermost reduced axis is cut into pieces as well. */
#include "kernels/loops/reduce.h"

#include <stdlib.h>
#include <string.h>

#include "core/alloc.h"
#include "core/interrupts.h"
#include "core/strided.h"
#include "core/threads.h"
#include "kernels/loops/map.h"
#include "kernels/math/row_math.h"

enum {
    BLOCK_BYTES = 4096, /* of totals */
    ACROSS_LEAF = 16,   /* rows that a float sum adds one after another */
    SMALL_TILE_BYTES = ACROSS_LEAF * 1024,
    NARROW_ROW_BYTES = 128,
    JOINED_ROW_BYTES = 512,
    SHORT_AXIS = 8,
    FEW_BLOCKS = 8,
    MAX_PIECES = 64,
    MANY_STEPS = 4096, /* of an axis: worth asking about an interrupt */
};

typedef struct reduced_axis {
    int64_t size, step;
} reduced_axis;

typedef struct reduction {
    bw_combiner combiner;
    bw_dtype dtype;
    int64_t item_size;
    const bw_loops *loops;
    bool is_pairwise;
    bool goes_across;               /* vectors span neighbouring totals, not the elements of one */
    bool joins_rows;                /* and those are so few that vectors span several steps too */
    reduced_axis axes[BW_MAX_RANK]; /* outermost first */
    int axis_count;
    bw_walk kept;
    int64_t block_width, blocks_per_row, blocks;
    int64_t piece_size; /* along the first reduced axis */
    int64_t total_bytes;
    char *totals; /* `total_bytes` for each piece */
} reduction;

/* Starts `width` totals, whose first elements are `step` bytes apart from `data` on. */
static void start_totals(const bw_loops *loops, bw_combiner combiner, bw_dtype dtype, void *totals,
                         const char *data, int64_t step, int64_t width) {
    bw_scalar identity = {0};
    if (combiner == BW_PRODUCT) {
        const uint8_t one = 1;
        loops->of[BW_BOOL]->cast_to[dtype](&identity, (const void *[]){&one}, 1);
    }
    /* An extreme needs no identity: meeting its first element twice does no harm. */
    const bool has_identity = combiner == BW_SUM || combiner == BW_PRODUCT;
    const bw_tile first = {has_identity ? (const char *)&identity : data, width, 1, 0};
    loops->of[dtype]->pack(totals, &first, has_identity ? 0 : step);
}

static void combine_totals(const reduction *r, char *totals, const char *others, int64_t width) {
    r->loops->map[bw_combiner_op(r->combiner)][r->dtype](totals, (const void *[]){totals, others}, width);
}

/* How many rows to take as one, which is a power of two. */
static int64_t rows_to_join(int64_t row_bytes, int64_t rows) {
    int64_t count = 1;
    while (2 * count * row_bytes <= JOINED_ROW_BYTES && 2 * count <= rows)
        count *= 2;
    return count;
}

__attribute__((noinline)) void bw_reduce_across(bw_combiner combiner, bw_dtype dtype, const bw_tile *tile,
                                                void *totals, bool starts) {
    const bw_loops *loops = bw_current_loops();
    const bw_loop combine = loops->map[bw_combiner_op(combiner)][dtype];
    const int64_t joined = rows_to_join(tile->row_step, tile->rows), step = joined * tile->row_step;
    const int64_t whole = tile->rows / joined;
    _Alignas(BW_ALIGNMENT) char partial[BW_WIDEST_ACROSS];
    memcpy(partial, tile->data, (size_t)step);
    loops->of[dtype]->combine[combiner].across(
        partial, &(bw_tile){tile->data + step, joined * tile->length, whole - 1, step});
    combine(partial, (const void *[]){partial, tile->data + whole * step},
            tile->rows % joined * tile->length);
    for (int64_t half = joined / 2; half > 0; half /= 2)
        combine(partial, (const void *[]){partial, partial + half * tile->row_step}, half * tile->length);
    if (starts) start_totals(loops, combiner, dtype, totals, partial, bw_dtype_size(dtype), tile->length);
    combine(totals, (const void *[]){totals, partial}, tile->length);
}

/* Kept out of the recursion, whose frames would otherwise each hold its buffer. */
__attribute__((noinline)) static void fold_strided(const reduction *r, char *totals, int64_t width,
                                                   const char *data, int64_t count) {
    const bw_dtype_loops *loops = r->loops->of[r->dtype];
    const int64_t step = r->axes[r->axis_count - 1].step;
    _Alignas(BW_ALIGNMENT) bw_scalar packed[BW_SUM_LEAF];
    for (int64_t done = 0; done < count; done += BW_SUM_LEAF) {
        const int64_t length = bw_lesser(count - done, BW_SUM_LEAF);
        for (int64_t i = 0; i < width; i += BW_SUM_LEAF / length) {
            const int64_t rows = bw_lesser(width - i, BW_SUM_LEAF / length);
            const bw_tile source = {data + done * step + i * r->kept.step[0], length, rows, r->kept.step[0]};
            loops->pack(packed, &source, step);
            const bw_tile tile = {(const char *)packed, length, rows, length * r->item_size};
            loops->combine[r->combiner].along(totals + i * r->item_size, &tile);
        }
    }
}

static void fold_innermost(const reduction *r, char *totals, int64_t width, const char *data, int64_t count) {
    const bw_combiner_loops *combine = &r->loops->of[r->dtype]->combine[r->combiner];
    const int64_t step = r->axes[r->axis_count - 1].step;
    if (count * width >= BW_CHUNK_VECTOR && bw_is_interrupted()) return;
    if (r->joins_rows)
        bw_reduce_across(r->combiner, r->dtype, &(bw_tile){data, width, count, step}, totals, false);
    else if (r->goes_across)
        combine->across(totals, &(bw_tile){data, width, count, step});
    else if (step == r->item_size)
        combine->along(totals, &(bw_tile){data, count, width, r->kept.step[0]});
    else
        fold_strided(r, totals, width, data, count);
}

/* How much of an axis a float sum may take without halving it. */
static int64_t leaf_size(const reduction *r, int axis) {
    if (axis < r->axis_count - 1) return 1;
    if (r->joins_rows) return ACROSS_LEAF * rows_to_join(r->axes[axis].step, INT64_MAX);
    return r->goes_across ? ACROSS_LEAF : BW_SUM_LEAF;
}

static void fold(const reduction *r, char *totals, int64_t width, const char *data, int axis, int64_t count);

__attribute__((noinline)) static void fold_halves(const reduction *r, char *totals, int64_t width,
                                                  const char *data, int axis, int64_t count) {
    if (count >= MANY_STEPS && bw_is_interrupted()) return;
    const int64_t left = INT64_C(1) << (63 - __builtin_clzll((uint64_t)count - 1));
    fold(r, totals, width, data, axis, left);
    _Alignas(BW_ALIGNMENT) char right[BLOCK_BYTES];
    memset(right, 0, width * r->item_size);
    fold(r, right, width, data + left * r->axes[axis].step, axis, count - left);
    combine_totals(r, totals, right, width);
}

/* Combines `count` steps of one reduced axis, and all of the axes within it, into a block of totals. */
static void fold(const reduction *r, char *totals, int64_t width, const char *data, int axis, int64_t count) {
    const bool is_innermost = axis == r->axis_count - 1;
    const bool loop_is_pairwise = is_innermost && r->axes[axis].step == r->item_size;
    if (r->is_pairwise && !loop_is_pairwise && count > leaf_size(r, axis)) {
        fold_halves(r, totals, width, data, axis, count);
    } else if (is_innermost) {
        fold_innermost(r, totals, width, data, count);
    } else {
        for (int64_t i = 0; i < count && !bw_is_interrupted_at(i); i++)
            fold(r, totals, width, data + i * r->axes[axis].step, axis + 1, r->axes[axis + 1].size);
    }
}

/* A task is one block of one piece. */
static void run_tasks(void *context, int64_t begin, int64_t end) {
    const reduction *r = context;
    bw_walk kept = r->kept;
    int64_t piece = begin / r->blocks;
    int64_t row = begin % r->blocks / r->blocks_per_row;
    int64_t column = begin % r->blocks_per_row * r->block_width;
    bw_walk_seek(&kept, row);
    for (int64_t task = begin; task < end; task++) {
        const int64_t first = piece * r->piece_size;
        const int64_t width = bw_lesser(r->block_width, kept.length - column);
        const char *data = kept.data[0] + column * kept.step[0] + first * r->axes[0].step;
        char *totals = r->totals + piece * r->total_bytes + (row * kept.length + column) * r->item_size;
        start_totals(r->loops, r->combiner, r->dtype, totals, data, kept.step[0], width);
        fold(r, totals, width, data, 0, bw_lesser(r->piece_size, r->axes[0].size - first));

        column += width;
        if (column < kept.length) continue;
        column = 0;
        row++;
        if (bw_walk_next(&kept)) continue;
        row = 0; /* and the walk has wrapped round to it */
        piece++;
    }
}

/* Puts the reduced axes in memory order and merges those that are contiguous. */
static void order_axes(reduction *r, const bw_tensor *in, uint32_t axes) {
    reduced_axis sorted[BW_MAX_RANK] = {{1, 0}};
    int count = 0;
    for (int axis = 0; axis < in->rank; axis++) {
        if (!(axes >> axis & 1) || in->shape[axis] == 1) continue;
        int place = count++;
        for (; place > 0 && llabs(sorted[place - 1].step) < llabs(in->strides[axis]); place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = (reduced_axis){in->shape[axis], in->strides[axis]};
    }
    reduced_axis *last = r->axes;
    *last = sorted[0];
    for (int i = 1; i < count; i++) {
        if (last->step == sorted[i].size * sorted[i].step)
            *last = (reduced_axis){last->size * sorted[i].size, sorted[i].step};
        else
            *++last = sorted[i];
    }
    r->axis_count = (int)(last - r->axes) + 1;
}

/* A call for each short row costs more than striding along a long axis. */
static void avoid_short_rows(reduction *r) {
    reduced_axis *last = &r->axes[r->axis_count - 1];
    if (r->axis_count == 1 || last->size >= SHORT_AXIS || last[-1].size <= last->size) return;
    const reduced_axis shorter = *last;
    *last = last[-1];
    last[-1] = shorter;
}

/* False if there are no totals. */
static bool walk_kept_axes(reduction *r, const bw_tensor *in, uint32_t axes) {
    bw_tensor kept;
    bw_tensor_borrow(in, &kept);
    for (int axis = 0; axis < in->rank; axis++)
        if (axes >> axis & 1) kept.shape[axis] = 1;
    return bw_walk_start(&r->kept, (const bw_tensor *[]){&kept}, 1);
}

/* Gives the number of pieces, whose size is a power of two so that a sum's tree stays as it is. */
static int64_t cut_into_pieces(reduction *r, int64_t block_elements) {
    const int64_t size = r->axes[0].size;
    int64_t piece = leaf_size(r, 0);
    while (piece < size && (piece * (block_elements / size) < BW_CHUNK_PLAIN || piece * MAX_PIECES < size))
        piece *= 2;
    r->piece_size = bw_lesser(piece, size);
    return (size + piece - 1) / piece;
}

static bw_status run_in_pieces(reduction *r, int64_t pieces, void *out, bw_error *err) {
    bw_buffer *scratch = NULL;
    BW_TRY(bw_buffer_new(pieces * r->total_bytes, &scratch, err));
    r->totals = scratch->data;
    bw_parallel_for(pieces * r->blocks, 1, run_tasks, r);
    for (int64_t gap = 1; gap < pieces; gap *= 2) {
        for (int64_t piece = 0; piece + gap < pieces; piece += 2 * gap) {
            char *left = r->totals + piece * r->total_bytes;
            combine_totals(r, left, left + gap * r->total_bytes, r->total_bytes / r->item_size);
        }
    }
    memcpy(out, r->totals, r->total_bytes);
    bw_buffer_release(scratch);
    return BW_OK;
}

static bw_status reduce_any(bw_combiner combiner, const bw_tensor *in, uint32_t axes, int64_t count_per_total,
                            void *out, bw_error *err) {
    reduction r;
    if (!walk_kept_axes(&r, in, axes)) return BW_OK;
    r.combiner = combiner;
    r.dtype = in->dtype;
    r.item_size = bw_dtype_size(in->dtype);
    r.loops = bw_current_loops();
    const bool keeps_order = bw_keeps_order(combiner, in->dtype);
    r.is_pairwise = combiner == BW_SUM && bw_dtype_is_inexact(in->dtype) && !keeps_order;
    order_axes(&r, in, axes);
    if (!keeps_order) avoid_short_rows(&r);
    const reduced_axis last = r.axes[r.axis_count - 1];
    r.goes_across = r.kept.length > 1 && r.kept.step[0] == r.item_size && last.step != r.item_size;
    r.joins_rows = r.goes_across && !keeps_order && last.step == r.kept.length * r.item_size &&
                   last.step <= NARROW_ROW_BYTES && last.size > 2 * ACROSS_LEAF;

    r.block_width = bw_lesser(r.kept.length, BLOCK_BYTES / r.item_size);
    if (!r.goes_across)
        r.block_width = bw_lesser(r.block_width, bw_items_per_chunk(BW_CHUNK_PLAIN, count_per_total));
    r.blocks_per_row = (r.kept.length + r.block_width - 1) / r.block_width;
    r.blocks = r.kept.rows * r.blocks_per_row;
    r.total_bytes = r.kept.rows * r.kept.length * r.item_size;
    r.piece_size = r.axes[0].size;

    const int64_t block_elements = r.block_width * count_per_total;
    if (r.blocks < FEW_BLOCKS && block_elements > BW_CHUNK_PLAIN && !keeps_order)
        return run_in_pieces(&r, cut_into_pieces(&r, block_elements), out, err);
    r.totals = out;
    bw_parallel_for(r.blocks, bw_items_per_chunk(BW_CHUNK_PLAIN, block_elements), run_tasks, &r);
    return BW_OK;
}

void bw_reduce_rows(bw_combiner combiner, bw_dtype dtype, const bw_tile *rows, void *totals) {
    const bw_loops *loops = bw_current_loops();
    start_totals(loops, combiner, dtype, totals, rows->data, rows->row_step, rows->rows);
    if (rows->length != 0) loops->of[dtype]->combine[combiner].along(totals, rows);
}

/* For a small dense tile. A float sum of many rows must be regrouped, and a float product must not be. */
static void reduce_columns(bw_combiner combiner, bw_dtype dtype, const bw_tile *tile, void *totals) {
    const bool is_narrow = tile->row_step <= NARROW_ROW_BYTES;
    const bool may_regroup = combiner != BW_PRODUCT && !bw_keeps_order(combiner, dtype);
    if (tile->rows > ACROSS_LEAF && may_regroup && (combiner == BW_SUM || is_narrow)) {
        bw_reduce_across(combiner, dtype, tile, totals, true);
        return;
    }
    const bw_loops *loops = bw_current_loops();
    start_totals(loops, combiner, dtype, totals, tile->data, bw_dtype_size(dtype), tile->length);
    loops->of[dtype]->combine[combiner].across(totals, tile);
}

/* All of a small tensor, in C order whatever its strides. */
__attribute__((noinline)) static void reduce_packed(bw_combiner combiner, const bw_tensor *in, int64_t count,
                                                    void *out) {
    _Alignas(BW_ALIGNMENT) bw_scalar room[BW_SUM_LEAF];
    bw_tensor packed;
    bw_tensor_borrow(in, &packed);
    packed.data = (char *)room;
    bw_tensor_set_contiguous_strides(&packed);
    bw_copy_elements(&packed, in);
    bw_reduce_rows(combiner, in->dtype, &(bw_tile){packed.data, count, 1, 0}, out);
}

void bw_join_sums(bw_dtype dtype, char *sums, int64_t count) {
    const bw_loop add = bw_current_loops()->map[BW_SCALAR_add][dtype];
    const int64_t size = bw_dtype_size(dtype);
    for (int64_t gap = 1; gap < count; gap *= 2) {
        for (int64_t i = 0; i + gap < count; i += 2 * gap)
            add(sums + i * size, (const void *[]){sums + i * size, sums + (i + gap) * size}, 1);
    }
}

bw_status bw_reduce(bw_combiner combiner, const bw_tensor *in, uint32_t axes, void *out, bw_error *err) {
    int64_t totals = 1, count_per_total = 1;
    bool reduces_rows = true;    /* no kept axis follows a reduced one */
    bool reduces_columns = true; /* no reduced axis follows a kept one */
    for (int axis = 0; axis < in->rank; axis++) {
        if (axes >> axis & 1) {
            count_per_total *= in->shape[axis];
            reduces_columns = reduces_columns && totals == 1;
        } else {
            totals *= in->shape[axis];
            reduces_rows = reduces_rows && count_per_total == 1;
        }
    }
    if (totals == 0) return BW_OK;
    const int64_t count = totals * count_per_total, size = bw_dtype_size(in->dtype);
    if (count == 0 || (count <= BW_CHUNK_PLAIN && reduces_rows && bw_is_dense(in))) {
        bw_reduce_rows(combiner, in->dtype,
                       &(bw_tile){in->data, count_per_total, totals, count_per_total * size}, out);
        return BW_OK;
    }
    if (totals == 1 && count <= BW_SUM_LEAF && bw_dtype_is_float(in->dtype) && combiner != BW_PRODUCT) {
        reduce_packed(combiner, in, count, out);
        return BW_OK;
    }
    if (reduces_columns && totals > 1 && count <= SMALL_TILE_BYTES / size && bw_is_dense(in)) {
        reduce_columns(combiner, in->dtype, &(bw_tile){in->data, totals, count_per_total, totals * size},
                       out);
        return BW_OK;
    }
    return reduce_any(combiner, in, axes, count_per_total, out, err);
}
