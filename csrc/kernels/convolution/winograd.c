/* A task transforms a block of tiles, multiplies them at each position by a few panels, and transforms the
 * sums back. Each thread keeps its latest block, so a following task with other panels starts at once. */
#include "kernels/convolution/winograd.h"

#include <string.h>

#include "core/threads.h"
#include "kernels/convolution/image_kernels.h"
#include "kernels/convolution/packing.h"
#include "kernels/loops/map.h"

enum {
    /* With fewer, the transforms would cost much of what the products save. */
    FEWEST_CHANNELS = 32,
    FEWEST_TILES = 12,
    /* The transform of a kernel is four times its size. */
    MOST_CHANNEL_PAIRS = 512 * 512,
    /* Each block reads all of that, so one that outgrows the caches gets larger blocks. */
    CACHED_CHANNEL_PAIRS = 64 * 128,
    FEW_BLOCK_TILES = 3 * BW_TILE_ROWS,
    MOST_BLOCK_TILES = 6 * BW_TILE_ROWS,
    TASK_COLUMNS = 64,
};

typedef struct workspace {
    bw_buffer *memory;
    int64_t block;   /* whose transform it holds */
    char *inputs;    /* by position, tile and channel */
    char *sums;      /* by position, tile and column */
    char *zeros;     /* stands for a pixel of padding */
    char *discarded; /* and this for a pixel beyond the result */
} workspace;

typedef struct winograd {
    const bw_convolution *problem;
    const bw_image_kernels *kernels;
    bw_tensor x; /* with adjacent channels */
    const char *packed;
    int64_t channels, filters, panel_columns;
    int64_t tiles_down, tiles_across, tiles, block_tiles, ranges;
    int64_t input_step, sum_step; /* between positions, in bytes */
    int64_t input_rows[MOST_BLOCK_TILES], sum_rows[MOST_BLOCK_TILES], terms[BW_PANEL_DEPTH];
    atomic_bool lacks_memory, is_spoilt;
    workspace spaces[BW_MAX_THREADS]; /* by seat */
} winograd;

/* The pixel of the result at a tile's top left. */
typedef struct corner {
    int64_t image, row, column;
} corner;

static int64_t tiles_along(const bw_convolution *problem, int axis) {
    return bw_gemm_parts(problem->y.shape[axis], BW_WINOGRAD_OUT);
}

bool bw_winograd_suits(const bw_convolution *problem) {
    const int64_t *sizes = problem->kernel.shape, *pixels = problem->y.shape;
    for (int axis = 0; axis < 2; axis++) {
        if (sizes[axis] != 3 || problem->strides[axis] != 1 || problem->dilations[axis] != 1) return false;
    }
    const int64_t channels = sizes[BW_GROUP_CHANNELS], filters = sizes[BW_GROUP_FILTERS];
    const int64_t tiles = tiles_along(problem, BW_HEIGHT) * tiles_along(problem, BW_WIDTH);
    const bool are_half_full = pixels[BW_HEIGHT] * pixels[BW_WIDTH] / tiles >= BW_WINOGRAD_PIXELS / 2;
    return problem->y.dtype == BW_FLOAT32 && sizes[BW_GROUPS] == 1 && channels >= FEWEST_CHANNELS &&
           filters >= FEWEST_CHANNELS && channels * filters <= MOST_CHANNEL_PAIRS && are_half_full &&
           pixels[BW_IMAGES] * tiles >= FEWEST_TILES;
}

static corner corner_of(const winograd *self, int64_t tile) {
    const int64_t band = tile / self->tiles_across;
    return (corner){band / self->tiles_down, band % self->tiles_down * BW_WINOGRAD_OUT,
                    tile % self->tiles_across * BW_WINOGRAD_OUT};
}

/* Lists the addresses of a square of pixels, each from one channel on. */
static void list_pixels(const bw_tensor *images, corner at, int side, int64_t channel, char *outside,
                        char *pixels[]) {
    const int64_t *steps = images->strides;
    char *image = images->data + at.image * steps[BW_IMAGES] + channel * steps[BW_CHANNELS];
    for (int64_t row = at.row; row < at.row + side; row++) {
        const bool has_row = row >= 0 && row < images->shape[BW_HEIGHT];
        for (int64_t column = at.column; column < at.column + side; column++) {
            const bool is_inside = has_row && column >= 0 && column < images->shape[BW_WIDTH];
            *pixels++ = is_inside ? image + row * steps[BW_HEIGHT] + column * steps[BW_WIDTH] : outside;
        }
    }
}

static bool open_workspace(const winograd *self, workspace *space) {
    const size_t pixel_bytes = (size_t)self->channels * sizeof(float);
    const size_t input_bytes = (size_t)self->input_step * BW_WINOGRAD_POSITIONS;
    const size_t sum_bytes = (size_t)self->sum_step * BW_WINOGRAD_POSITIONS;
    const size_t discarded_bytes = TASK_COLUMNS * sizeof(float);
    bw_error ignored;
    if (bw_buffer_new(input_bytes + sum_bytes + discarded_bytes + pixel_bytes, &space->memory, &ignored) !=
        BW_OK)
        return false;
    space->block = -1;
    space->inputs = space->memory->data;
    space->sums = space->inputs + input_bytes;
    space->discarded = space->sums + sum_bytes;
    space->zeros = space->discarded + discarded_bytes;
    memset(space->zeros, 0, pixel_bytes);
    return true;
}

/* In the following, a block's rows are tiles, and its columns are filters. */
static void transform_inputs(const winograd *self, const workspace *space, bw_gemm_block block) {
    for (int64_t i = 0; i < block.rows; i++) {
        corner at = corner_of(self, block.row + i);
        at.row -= self->problem->padding[0];
        at.column -= self->problem->padding[1];
        char *pixels[BW_WINOGRAD_POSITIONS];
        list_pixels(&self->x, at, BW_WINOGRAD_IN, 0, space->zeros, pixels);
        self->kernels->transform_input(pixels, self->channels, space->inputs + self->input_rows[i],
                                       self->input_step);
    }
}

static void multiply(const winograd *self, const workspace *space, bw_gemm_block block) {
    const int64_t size = sizeof(float), width = self->panel_columns, row_bytes = width * size;
    const int64_t panel_bytes = BW_WINOGRAD_POSITIONS * self->channels * row_bytes;
    const char *first = self->packed + block.column / width * panel_bytes;
    bw_strip strip = {.left_rows = self->input_rows,
                      .out_rows = self->sum_rows,
                      .terms = self->terms,
                      .rows = block.rows,
                      .columns = width};
    for (int position = 0; position < BW_WINOGRAD_POSITIONS; position++) {
        for (int64_t channel = 0; channel < self->channels; channel += BW_PANEL_DEPTH) {
            const char *slice = first + (position * self->channels + channel) * row_bytes;
            strip.left = space->inputs + position * self->input_step + channel * size;
            strip.depth = bw_lesser(BW_PANEL_DEPTH, self->channels - channel);
            strip.adds = channel > 0;
            for (int64_t column = 0; column < block.columns; column += width) {
                strip.out = space->sums + position * self->sum_step + column * size;
                strip.panel = slice + column / width * panel_bytes;
                strip.next_panel =
                    (uintptr_t)(column + width < block.columns ? strip.panel + panel_bytes
                                                               : slice + strip.depth * row_bytes);
                self->kernels->strip(&strip);
            }
        }
    }
}

/* For tiles that lie side by side. */
static void run_epilogue(const winograd *self, bw_gemm_block tiles) {
    const bw_epilogue *epilogue = self->problem->epilogue;
    const int64_t height = self->problem->y.shape[BW_HEIGHT], width = self->problem->y.shape[BW_WIDTH];
    const corner at = corner_of(self, tiles.row);
    const int64_t rows = bw_lesser(BW_WINOGRAD_OUT, height - at.row);
    bw_gemm_block pixels = {(at.image * height + at.row) * width + at.column,
                            bw_lesser(tiles.rows * BW_WINOGRAD_OUT, width - at.column), tiles.column,
                            tiles.columns};
    const int64_t joined = pixels.rows == width ? rows : 1;
    pixels.rows *= joined;
    for (int64_t row = 0; row < rows; row += joined, pixels.row += width)
        epilogue->run(epilogue->context, pixels);
}

static bool transform_sums(const winograd *self, const workspace *space, bw_gemm_block block) {
    bw_gemm_block pending = block;
    pending.rows = 0;
    for (int64_t i = 0; i < block.rows; i++) {
        const int64_t tile = block.row + i;
        char *pixels[BW_WINOGRAD_PIXELS];
        list_pixels(&self->problem->y, corner_of(self, tile), BW_WINOGRAD_OUT, block.column, space->discarded,
                    pixels);
        if (!self->kernels->transform_sums(space->sums + self->sum_rows[i], self->sum_step, block.columns,
                                           pixels))
            return false;
        pending.rows++;
        if (i + 1 < block.rows && (tile + 1) % self->tiles_across != 0) continue;
        if (self->problem->epilogue != NULL) run_epilogue(self, pending);
        pending.row += pending.rows;
        pending.rows = 0;
    }
    return true;
}

static void run_task(void *context, int64_t task, int64_t end) {
    (void)end;
    winograd *self = context;
    if (atomic_load(&self->is_spoilt)) return;
    workspace *space = &self->spaces[bw_thread_seat()];
    if (space->memory == NULL && !open_workspace(self, space)) {
        atomic_store(&self->lacks_memory, true);
        return;
    }
    const int64_t number = task / self->ranges;
    bw_gemm_block block = {.row = number * self->block_tiles, .column = task % self->ranges * TASK_COLUMNS};
    block.rows = bw_lesser(self->block_tiles, self->tiles - block.row);
    block.columns = bw_lesser(TASK_COLUMNS, self->filters - block.column);
    if (space->block != number) transform_inputs(self, space, block);
    space->block = number;
    multiply(self, space, block);
    if (!transform_sums(self, space, block)) atomic_store(&self->is_spoilt, true);
}

static void lay_out(winograd *self) {
    const bw_convolution *problem = self->problem;
    self->channels = problem->x.shape[BW_CHANNELS];
    self->filters = problem->y.shape[BW_CHANNELS];
    self->panel_columns = bw_gemm_kernels_for(BW_FLOAT32)->panel_columns;
    self->tiles_down = tiles_along(problem, BW_HEIGHT);
    self->tiles_across = tiles_along(problem, BW_WIDTH);
    self->tiles = problem->y.shape[BW_IMAGES] * self->tiles_down * self->tiles_across;
    self->ranges = bw_gemm_parts(self->filters, TASK_COLUMNS);
    const int64_t most =
        self->channels * self->filters > CACHED_CHANNEL_PAIRS ? MOST_BLOCK_TILES : FEW_BLOCK_TILES;
    const int64_t even = bw_gemm_parts(self->tiles, bw_gemm_parts(self->tiles, most));
    self->block_tiles = bw_gemm_parts(even, BW_TILE_ROWS) * BW_TILE_ROWS;

    /* The odd line keeps the positions from competing for the same sets of the cache. */
    const int64_t size = sizeof(float), sum_bytes = TASK_COLUMNS * size;
    const int64_t input_bytes = bw_gemm_parts(self->channels * size, BW_ALIGNMENT) * BW_ALIGNMENT;
    self->input_step = self->block_tiles * input_bytes + BW_ALIGNMENT;
    self->sum_step = self->block_tiles * sum_bytes + BW_ALIGNMENT;
    for (int64_t tile = 0; tile < self->block_tiles; tile++) {
        self->input_rows[tile] = tile * input_bytes;
        self->sum_rows[tile] = tile * sum_bytes;
    }
    for (int64_t term = 0; term < BW_PANEL_DEPTH; term++)
        self->terms[term] = term * size;
}

bw_status bw_winograd_run(const bw_convolution *problem, bool *is_done, bw_error *err) {
    winograd self = {.problem = problem, .kernels = bw_image_kernels_for(BW_FLOAT32)};
    const bool has_adjacent_channels = problem->x.strides[BW_CHANNELS] == sizeof(float);
    BW_TRY((has_adjacent_channels ? bw_tensor_view : bw_map_copy)(&problem->x, &self.x, err));
    bw_buffer *packed = NULL;
    const bw_status status = bw_pack_kernel(&problem->kernel, BW_AS_TRANSFORM, &packed, err);
    if (status == BW_OK) {
        self.packed = bw_packed_panels(packed);
        lay_out(&self);
        bw_parallel_for(bw_gemm_parts(self.tiles, self.block_tiles) * self.ranges, 1, run_task, &self);
    }
    /* The caller's goes last, so that the pool gives the same memory to the same core next time. */
    for (int seat = BW_MAX_THREADS - 1; seat >= 0; seat--)
        bw_buffer_release(self.spaces[seat].memory);
    bw_buffer_release(packed);
    bw_tensor_release(&self.x);
    *is_done = !atomic_load(&self.is_spoilt);
    return atomic_load(&self.lacks_memory) ? bw_out_of_memory(err) : status;
}
