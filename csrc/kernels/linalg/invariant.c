#include "kernels/linalg/invariant.h"

#include <math.h>
#include <string.h>

#include "core/threads.h"
#include "kernels/linalg/gemm_kernels.h"

enum {
    /* A copy costs about as much as this many products, so a loop that ends early loses little. */
    USES_BEFORE_STRIPS = 4,
    /* A triangle gains more, and most other matrices fail the test in their first rows. */
    USES_BEFORE_TRIANGLE = 1,
    TESTED_ROWS = 32, /* by one task */
    FEWEST_BYTES = 4 * 1024,
    MOST_BYTES = 64 * 1024 * 1024,
    FEWEST_VECTORS = 4, /* of results: fewer sums would wait for one another */
    /* A smaller matrix is read as fast as it can be multiplied. */
    FEWEST_SYMMETRIC_BYTES = 32 * 1024,
    PART_BYTES = BW_CACHED_BYTES / 2,
};

/* One row times the matrix. */
typedef struct product {
    bw_gemm gemm;
    const bw_gemm_kernels *kernels;
    bw_invariant_matrix *matrix;
} product;

static int64_t matrix_bytes(const bw_gemm *gemm) {
    return gemm->depth * gemm->columns * bw_dtype_size(gemm->dtype);
}

static int64_t vector_bytes(const product *self) {
    return self->kernels->lanes * bw_dtype_size(self->gemm.dtype);
}

/* Equal shares, so that each thread finds its own in its cache from one use to the next. */
static void share_parts(product *self, bw_range_task task) {
    const int64_t parts = self->matrix->parts;
    if (matrix_bytes(&self->gemm) <= BW_CACHED_BYTES)
        task(self, 0, parts);
    else
        bw_parallel_for(parts, bw_gemm_parts(parts, bw_thread_count()), task, self);
}

/* Gives the memo these facts, and room for `bytes` of data. */
static bw_status replace_memo(product *self, const bw_invariant_matrix *facts, int64_t bytes,
                              bw_buffer **memo, bw_error *err) {
    bw_buffer *larger;
    BW_TRY(bw_buffer_new(sizeof *facts + (size_t)bytes, &larger, err));
    bw_buffer_release(*memo);
    *memo = larger;
    self->matrix = memcpy(larger->data, facts, sizeof *facts);
    return BW_OK;
}

/* ---- Strips ---- */

static bw_gemm_block strip_block(const product *self, int64_t strip) {
    const int64_t width = bw_strip_vectors(self->matrix->vectors) * self->kernels->lanes;
    return (bw_gemm_block){0, 1, strip * width, bw_gemm_min(width, self->gemm.columns - strip * width)};
}

static void pack_strips(void *context, int64_t begin, int64_t end) {
    const product *self = context;
    for (int64_t strip = begin; strip < end; strip++)
        self->kernels->pack_strip(&self->gemm, strip_block(self, strip), self->matrix->data);
}

static bw_status copy_to_strips(product *self, int64_t vectors, bw_buffer **memo, bw_error *err) {
    const bw_invariant_matrix facts = {BW_INVARIANT_STRIPS, .vectors = vectors,
                                       .parts = bw_gemm_parts(vectors, bw_strip_vectors(vectors))};
    BW_TRY(replace_memo(self, &facts, self->gemm.depth * vectors * vector_bytes(self), memo, err));
    share_parts(self, pack_strips);
    return BW_OK;
}

/* Every other use goes backwards, and so begins with what the one before left in the cache. */
static void multiply_strips(void *context, int64_t begin, int64_t end) {
    const product *self = context;
    const bool goes_backwards = self->matrix->uses % 2 != 0;
    for (int64_t i = begin; i < end; i++) {
        const int64_t strip = goes_backwards ? begin + end - 1 - i : i;
        self->kernels->multiply_strip(&self->gemm, strip_block(self, strip), self->matrix->data);
    }
}

/* ---- Triangles. After the triangle come a padded copy of the vector, and each part's sums. ---- */

static int64_t triangle_bytes(const product *self, int64_t vectors) {
    return bw_triangle_offset(vectors, vectors) * self->kernels->lanes * vector_bytes(self);
}

static char *padded_row(const product *self, int64_t row) {
    const int64_t vectors = self->matrix->vectors;
    return self->matrix->data + triangle_bytes(self, vectors) + row * vectors * vector_bytes(self);
}

static void pack_parts(void *context, int64_t begin, int64_t end) {
    const product *self = context;
    bw_invariant_matrix *matrix = self->matrix;
    self->kernels->pack_bands(&self->gemm, matrix->first_bands[begin], matrix->first_bands[end],
                              matrix->data);
}

static bw_status copy_to_triangle(product *self, int64_t vectors, bw_buffer **memo, bw_error *err) {
    const int64_t bytes = triangle_bytes(self, vectors);
    bw_invariant_matrix facts = {BW_INVARIANT_TRIANGLE, .vectors = vectors, .parts = 1};
    while (facts.parts < BW_INVARIANT_MOST_PARTS && 2 * facts.parts * PART_BYTES <= bytes)
        facts.parts *= 2;
    for (int64_t part = 1; part <= facts.parts; part++) {
        const double area_left = 1 - (double)part / (double)facts.parts;
        facts.first_bands[part] = vectors - (int64_t)((double)vectors * sqrt(area_left));
    }
    BW_TRY(replace_memo(self, &facts, bytes + (1 + facts.parts) * vectors * vector_bytes(self), memo, err));
    share_parts(self, pack_parts);
    return BW_OK;
}

static void multiply_parts(void *context, int64_t begin, int64_t end) {
    const product *self = context;
    const bw_invariant_matrix *matrix = self->matrix;
    for (int64_t part = begin; part < end; part++)
        self->kernels->multiply_bands(matrix->data, matrix->vectors, matrix->first_bands[part],
                                      matrix->first_bands[part + 1], padded_row(self, 0),
                                      padded_row(self, 1 + part));
}

static void multiply_triangle(product *self) {
    const bw_invariant_matrix *matrix = self->matrix;
    char *sums = padded_row(self, 1);
    self->kernels->pad_row(padded_row(self, 0), self->gemm.left, self->gemm.depth);
    share_parts(self, multiply_parts);
    for (int64_t part = 1; part < matrix->parts; part++)
        self->kernels->add_vectors(sums, padded_row(self, 1 + part), matrix->first_bands[part],
                                   matrix->vectors);
    memcpy(self->gemm.out, sums, (size_t)(self->gemm.columns * bw_dtype_size(self->gemm.dtype)));
}

/* ---- The choice ---- */

typedef struct symmetry_test {
    const product *of;
    atomic_bool has_failed;
} symmetry_test;

static void test_rows(void *context, int64_t begin, int64_t end) {
    symmetry_test *test = context;
    if (!atomic_load(&test->has_failed) && !test->of->kernels->is_symmetric(&test->of->gemm, begin, end))
        atomic_store(&test->has_failed, true);
}

static bool suits_triangle(const product *self) {
    const bw_gemm *gemm = &self->gemm;
    if (gemm->depth != gemm->columns || matrix_bytes(gemm) <= FEWEST_SYMMETRIC_BYTES) return false;
    symmetry_test test = {.of = self};
    bw_parallel_for(gemm->depth, matrix_bytes(gemm) <= BW_CACHED_BYTES ? gemm->depth : TESTED_ROWS, test_rows,
                    &test);
    return !atomic_load(&test.has_failed);
}

static bw_status copy_when_due(product *self, bw_buffer **memo, bw_error *err) {
    const int64_t vectors = bw_gemm_parts(self->gemm.columns, self->kernels->lanes);
    if (self->matrix->uses == USES_BEFORE_TRIANGLE && suits_triangle(self))
        return copy_to_triangle(self, vectors, memo, err);
    return self->matrix->uses == USES_BEFORE_STRIPS ? copy_to_strips(self, vectors, memo, err) : BW_OK;
}

bool bw_invariant_suits(const bw_gemm *gemm) {
    if (gemm->method != BW_BY_ROW && gemm->method != BW_BY_COLUMN) return false;
    const int64_t results = gemm->rows * gemm->columns;
    const int64_t bytes = results * gemm->depth * bw_dtype_size(gemm->dtype);
    return bytes >= FEWEST_BYTES && bytes <= MOST_BYTES &&
           results > (FEWEST_VECTORS - 1) * bw_gemm_kernels_for(gemm->dtype)->lanes;
}

bw_status bw_invariant_run(const bw_gemm *gemm, bw_buffer **memo, bw_error *err) {
    product self = {bw_gemm_as_row(gemm), bw_gemm_kernels_for(gemm->dtype), NULL};
    if (*memo == NULL)
        BW_TRY(replace_memo(&self, &(bw_invariant_matrix){.layout = BW_INVARIANT_UNCOPIED}, 0, memo, err));
    self.matrix = (bw_invariant_matrix *)(*memo)->data;
    if (self.matrix->layout == BW_INVARIANT_UNCOPIED) BW_TRY(copy_when_due(&self, memo, err));
    self.matrix->uses++;

    if (self.matrix->layout == BW_INVARIANT_TRIANGLE)
        multiply_triangle(&self);
    else if (self.matrix->layout == BW_INVARIANT_STRIPS)
        share_parts(&self, multiply_strips);
    else
        bw_gemm_run(gemm);
    return BW_OK;
}
