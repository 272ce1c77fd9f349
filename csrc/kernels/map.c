/* The loops take contiguous operands only. Any other is packed into a block that stays in the L1 cache. */
#include "kernels/map.h"

#include "core/alloc.h"
#include "core/strided.h"
#include "core/threads.h"

enum {
    BLOCK = 512,    /* elements */
    SHORT_ROW = 32, /* below this length, packing several rows beats calling the loop for each */
};

typedef struct block {
    _Alignas(BW_ALIGNMENT) bw_scalar elements[BLOCK];
    bw_tile source; /* of what it holds */
} block;

typedef struct map_job {
    bw_loop loop;
    const bw_tensor *out;
    int in_count;
    const bw_dtype_loops *loops[BW_MAP_INPUTS];
    int64_t sizes[BW_MAP_INPUTS];
    int64_t longest_tile;
    bw_walk walk; /* of the inputs */
} map_job;

/* The tile's elements, contiguous. A broadcast operand is packed once and then found in the block again. */
static const void *contiguous(const map_job *job, int input, const bw_tile *tile, block *packed) {
    const int64_t step = job->walk.step[input];
    if (step == job->sizes[input] && (tile->rows == 1 || tile->row_step == tile->length * step))
        return tile->data;
    const bw_tile *held = &packed->source;
    if (tile->data != held->data || tile->length > held->length || tile->rows > held->rows) {
        job->loops[input]->pack(packed->elements, tile, step);
        packed->source = *tile;
    }
    return packed->elements;
}

/* `rows` must not reach beyond the end of the first outer axis. */
static void skip_rows(bw_walk *walk, int64_t rows) {
    if (rows > 1) {
        walk->position[0] += rows - 1;
        for (int i = 0; i < walk->count; i++)
            walk->data[i] += (rows - 1) * walk->strides[0][i];
    }
    bw_walk_next(walk);
}

static void map_walk(const map_job *job, bw_walk *walk, int64_t column, int64_t begin, int64_t end) {
    const int64_t out_size = bw_dtype_size(job->out->dtype);
    const bool joins_rows = walk->length < SHORT_ROW && walk->outer_rank > 0;
    block blocks[BW_MAP_INPUTS];
    for (int i = 0; i < job->in_count; i++)
        blocks[i].source = (bw_tile){0};

    while (begin < end) {
        const int64_t length = bw_lesser(bw_lesser(walk->length - column, end - begin), job->longest_tile);
        int64_t rows = 1;
        if (joins_rows && length == walk->length)
            rows = bw_lesser(bw_lesser(end - begin, BLOCK) / length, walk->shape[0] - walk->position[0]);

        const void *operands[BW_MAP_INPUTS];
        for (int i = 0; i < job->in_count; i++) {
            const int64_t row_step = rows > 1 ? walk->strides[0][i] : 0;
            const bw_tile tile = {walk->data[i] + column * walk->step[i], length, rows, row_step};
            operands[i] = contiguous(job, i, &tile, &blocks[i]);
        }
        job->loop(job->out->data + begin * out_size, operands, rows * length);

        begin += rows * length;
        column += length;
        if (column == walk->length) {
            column = 0;
            skip_rows(walk, rows);
        }
    }
}

static void map_chunk(void *context, int64_t begin, int64_t end) {
    const map_job *job = context;
    bw_walk walk = job->walk;
    bw_walk_seek(&walk, begin / walk.length);
    map_walk(job, &walk, begin % walk.length, begin, end);
}

static void map_any(bw_loop loop, int64_t chunk, const bw_tensor *out, const bw_tensor *const in[],
                    int in_count) {
    bw_tensor stretched[BW_MAP_INPUTS];
    const bw_tensor *operands[BW_MAP_INPUTS] = {0};
    for (int i = 0; i < in_count; i++) {
        bw_broadcast_to(in[i], out->rank, out->shape, &stretched[i]);
        operands[i] = &stretched[i];
    }
    map_job job;
    if (!bw_walk_start(&job.walk, operands, in_count)) return;
    job.loop = loop;
    job.out = out;
    job.in_count = in_count;
    job.longest_tile = INT64_MAX;
    const bw_loops *loops = bw_current_loops();
    for (int i = 0; i < in_count; i++) {
        job.loops[i] = loops->of[in[i]->dtype];
        job.sizes[i] = bw_dtype_size(in[i]->dtype);
        if (job.walk.step[i] != job.sizes[i]) job.longest_tile = BLOCK;
    }
    const int64_t count = job.walk.rows * job.walk.length;
    if (count <= chunk)
        map_walk(&job, &job.walk, 0, 0, count);
    else
        bw_parallel_for(count, chunk, map_chunk, &job);
}

/* Does the job without a walk if it is one block of scalars and contiguous inputs. */
static bool map_small(bw_loop loop, const bw_tensor *out, const bw_tensor *const in[], int in_count) {
    const int64_t count = bw_tensor_count(out);
    if (count > BLOCK) return false;
    block blocks[BW_MAP_INPUTS];
    const void *operands[BW_MAP_INPUTS];
    for (int i = 0; i < in_count; i++) {
        if (in[i]->rank == 0) {
            const bw_tile tile = {in[i]->data, count, 1, 0};
            bw_current_loops()->of[in[i]->dtype]->pack(blocks[i].elements, &tile, 0);
            operands[i] = blocks[i].elements;
        } else if (bw_tensor_count(in[i]) == count && bw_is_dense(in[i])) {
            operands[i] = in[i]->data;
        } else {
            return false;
        }
    }
    loop(out->data, operands, count);
    return true;
}

void bw_map(bw_loop loop, int64_t chunk, const bw_tensor *out, const bw_tensor *const in[], int in_count) {
    if (!map_small(loop, out, in, in_count)) map_any(loop, chunk, out, in, in_count);
}
