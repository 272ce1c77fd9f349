/* The loops take contiguous operands only. Any other is packed into a block that stays in the L1 cache. */
#include "kernels/loops/map.h"

#include "core/alloc.h"
#include "core/interrupts.h"
#include "core/strided.h"
#include "core/threads.h"

enum {
    BLOCK = 512, /* words, as is the next. It holds as many elements, or half as many of complex128. */
    CROSSED_BLOCK = 2048,
    SHORT_ROW = 32, /* below this length, packing several rows beats calling the loop for each */
};

typedef struct block {
    _Alignas(BW_ALIGNMENT) uint64_t elements[BLOCK];
    bw_tile source; /* of what it holds */
} block;

typedef struct map_job {
    bw_loop loop;
    const bw_tensor *out;
    int in_count;
    const bw_dtype_loops *loops[BW_MAP_INPUTS];
    int64_t sizes[BW_MAP_INPUTS];
    int64_t longest_tile;
    int64_t most_joined; /* elements of short rows */
    bw_walk walk;        /* of the inputs */

    unsigned crossed; /* a bit for each input whose columns are what is contiguous */
    int64_t tile_rows, tile_length;
    int64_t tiles_down, tiles_across;
} map_job;

int64_t bw_chunk_of(bw_scalar_op op, bw_dtype dtype) {
    enum { BW_CHUNK_NO = 0, COMPLEX_COST = 4 };
#define CHUNKS(name, arity, dtypes, result, kind, complex_kind, ...)                                         \
    {BW_CHUNK_##kind, BW_CHUNK_##complex_kind / COMPLEX_COST},
    static const int32_t chunks[BW_SCALAR_OP_COUNT][2] = {BW_SCALAR_OPS(CHUNKS)};
    return chunks[op][bw_dtype_is_complex(dtype)];
}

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
            rows = bw_lesser(bw_lesser(end - begin, job->most_joined) / length,
                             walk->shape[0] - walk->position[0]);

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

/* A transposed input is packed a tile at a time, so that each of its cache lines is fetched once. */
static void map_tile(const map_job *job, const bw_walk *walk, char *out, bw_tile tile, int64_t column,
                     block blocks[]) {
    _Alignas(BW_ALIGNMENT) uint64_t uncrossed[BW_MAP_INPUTS][CROSSED_BLOCK];
    for (int i = 0; i < job->in_count; i++) {
        if ((job->crossed >> i & 1) == 0) continue;
        const bw_tile source = {walk->data[i] + column * walk->step[i], tile.length, tile.rows,
                                job->sizes[i]};
        job->loops[i]->pack(uncrossed[i], &source, walk->step[i]);
    }
    for (int64_t row = 0; row < tile.rows; row++) {
        const void *operands[BW_MAP_INPUTS];
        for (int i = 0; i < job->in_count; i++) {
            const char *start = walk->data[i] + row * walk->strides[0][i] + column * walk->step[i];
            if ((job->crossed >> i & 1) != 0)
                operands[i] = (char *)uncrossed[i] + row * tile.length * job->sizes[i];
            else
                operands[i] = contiguous(job, i, &(bw_tile){start, tile.length, 1, 0}, &blocks[i]);
        }
        job->loop(out + row * tile.row_step, operands, tile.length);
    }
}

/* Tiles are numbered along a strip of rows first, then by strip, then by the other axes. */
static void map_tiles(void *context, int64_t begin, int64_t end) {
    const map_job *job = context;
    bw_walk walk = job->walk;
    const int64_t out_size = bw_dtype_size(job->out->dtype);
    block blocks[BW_MAP_INPUTS];
    for (int i = 0; i < job->in_count; i++)
        blocks[i].source = (bw_tile){0};
    for (int64_t number = begin; number < end; number++) {
        const int64_t strip = number / job->tiles_across,
                      column = number % job->tiles_across * job->tile_length;
        const int64_t top = strip % job->tiles_down * job->tile_rows;
        const int64_t row = strip / job->tiles_down * walk.shape[0] + top;
        const bw_tile tile = {.length = bw_lesser(job->tile_length, walk.length - column),
                              .rows = bw_lesser(job->tile_rows, walk.shape[0] - top),
                              .row_step = walk.length * out_size};
        bw_walk_seek(&walk, row);
        map_tile(job, &walk, job->out->data + row * tile.row_step + column * out_size, tile, column, blocks);
    }
}

static void map_crossed(map_job *job, int64_t chunk, int64_t widest) {
    const bw_walk *walk = &job->walk;
    job->tile_rows = bw_lesser(walk->shape[0], bw_crossed_rows(widest));
    job->tile_length = bw_lesser(CROSSED_BLOCK / job->tile_rows, BLOCK) * (int64_t)sizeof(uint64_t) / widest;
    job->tiles_across = (walk->length - 1) / job->tile_length + 1;
    job->tiles_down = (walk->shape[0] - 1) / job->tile_rows + 1;
    const int64_t tiles = walk->rows / walk->shape[0] * job->tiles_down * job->tiles_across;
    bw_parallel_for(tiles, bw_items_per_chunk(chunk, walk->rows * walk->length / tiles), map_tiles, job);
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
    job.crossed = 0;
    const bw_loops *loops = bw_current_loops();
    bool packs = false;
    int64_t widest = 1;
    for (int i = 0; i < in_count; i++) {
        job.loops[i] = loops->of[in[i]->dtype];
        job.sizes[i] = bw_dtype_size(in[i]->dtype);
        if (job.sizes[i] > widest) widest = job.sizes[i];
        packs |= job.walk.step[i] != job.sizes[i];
        if (job.walk.outer_rank > 0 && bw_is_crossed(job.sizes[i], job.walk.step[i], job.walk.strides[0][i]))
            job.crossed |= 1U << i;
    }
    const int64_t in_block = BLOCK * (int64_t)sizeof(uint64_t) >> __builtin_ctzll(widest);
    job.longest_tile = packs ? in_block : INT64_MAX;
    job.most_joined = bw_lesser(in_block, BLOCK);
    const int64_t count = job.walk.rows * job.walk.length;
    if (job.crossed != 0 && job.walk.length >= SHORT_ROW)
        map_crossed(&job, chunk, widest);
    else if (count <= chunk)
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
            if (count * bw_dtype_words(in[i]->dtype) > BLOCK) return false;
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

/* Packing first is only a detour for long rows, and for transposed items that no vector loop moves. */
static bool is_best_copied_directly(const bw_tensor *tensor) {
    if (bw_tensor_count(tensor) <= BLOCK) return true;
    bw_walk walk;
    bw_walk_start(&walk, &tensor, 1);
    const int64_t size = bw_dtype_size(tensor->dtype), step = walk.step[0];
    if (walk.length < SHORT_ROW) return false;
    if (walk.outer_rank > 0 && bw_is_crossed(size, step, walk.strides[0][0]))
        return size < (int64_t)sizeof(float);
    return step == 0 || step == size;
}

bw_status bw_map_copy(const bw_tensor *in, bw_tensor *out, bw_error *err) {
    if (is_best_copied_directly(in)) return bw_tensor_copy(in, out, err);
    BW_TRY(bw_tensor_new(in->dtype, in->rank, in->shape, out, err));
    const bw_dtype bits = in->dtype == BW_BOOL ? BW_UINT8 : in->dtype; /* a bool's cast changes odd bytes */
    map_any(bw_current_loops()->of[bits]->cast_to[bits], BW_CHUNK_PLAIN, out, &in, 1);
    if (!bw_is_interrupted()) return BW_OK;
    bw_tensor_release(out);
    return bw_fail(err, BW_INTERRUPT, "interrupted");
}
