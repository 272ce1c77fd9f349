#include "kernels/factors/blocked.h"

#include "core/interrupts.h"
#include "core/threads.h"

enum {
    PANEL = 128,            /* columns */
    SHARED_SOLVE = 1 << 20, /* terms, from which threads share the right-hand sides */
    FEWEST_SIDES = 8,       /* of a task, which reads both factors whole */
};

static const double ONE[] = {1, 0}, MINUS_ONE[] = {-1, 0};

/* One step eliminates the panel whose corner is at row and column `k`. Each later panel is a task. */
typedef struct step {
    const bw_factorisations *lapack;
    bw_dense a, b;
    int n, k;
    int *pivots;
    int info;
} step;

static int width_at(const step *self, int column) {
    return self->n - column < PANEL ? self->n - column : PANEL;
}

static void for_later_panels(step *self, bw_range_task task) {
    bw_parallel_for((self->n - self->k - 1) / PANEL, 1, task, self);
}

static int later_panel(const step *self, int64_t task) {
    return self->k + (1 + (int)task) * PANEL;
}

/* Solves the panel's rows of the later one at `column`, by a triangle of the corner. */
static void solve_rows(const step *self, int column, const char *triangle, const char *form,
                       const char *diagonal) {
    const bw_dense a = self->a;
    const int depth = PANEL, width = width_at(self, column);
    self->lapack->trsm("L", triangle, form, diagonal, &depth, &width, ONE, bw_dense_at(a, self->k, self->k),
                       &a.leading, bw_dense_at(a, self->k, column), &a.leading, 1, 1, 1, 1);
}

/* Subtracts from `rows` of a later panel, below the corner, the product of `left` and its solved rows. */
static void subtract_product(const step *self, int column, int rows, const char *form, const double *left) {
    const bw_dense a = self->a;
    const int depth = PANEL, width = width_at(self, column);
    self->lapack->gemm(form, "N", &rows, &width, &depth, MINUS_ONE, left, &a.leading,
                       bw_dense_at(a, self->k, column), &a.leading, ONE,
                       bw_dense_at(a, self->k + PANEL, column), &a.leading, 1, 1);
}

static void solve_cholesky_rows(void *context, int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; task++)
        solve_rows(context, later_panel(context, task), "U", "C", "N");
}

/* The tallest panels come first, so that the threads finish together. */
static void update_cholesky_panels(void *context, int64_t begin, int64_t end) {
    const step *self = context;
    const bw_dense a = self->a;
    const int next = self->k + PANEL, last = (self->n - 1) / PANEL * PANEL, depth = PANEL;
    for (int64_t task = begin; task < end; task++) {
        const int column = last - (int)task * PANEL, width = width_at(self, column);
        if (column > next) subtract_product(self, column, column - next, "C", bw_dense_at(a, self->k, next));
        self->lapack->herk("U", "C", &width, &depth, MINUS_ONE, bw_dense_at(a, self->k, column), &a.leading,
                           ONE, bw_dense_at(a, column, column), &a.leading, 1, 1);
    }
}

int bw_blocked_potrf_upper(const bw_factorisations *lapack, bw_dense a, int n) {
    step self = {.lapack = lapack, .a = a, .n = n};
    for (; self.k < n && !bw_is_interrupted(); self.k += PANEL) {
        const int width = width_at(&self, self.k);
        lapack->potrf("U", &width, bw_dense_at(a, self.k, self.k), &a.leading, &self.info, 1);
        if (self.info != 0) return self.k + self.info;
        for_later_panels(&self, solve_cholesky_rows);
        for_later_panels(&self, update_cholesky_panels);
    }
    return 0;
}

static void factor_panel(step *self, int column) {
    const int rows = self->n - column, width = width_at(self, column);
    int info = 0;
    self->lapack->getrf(&rows, &width, bw_dense_at(self->a, column, column), &self->a.leading,
                        self->pivots + column, &info);
    for (int i = column; i < column + width; i++)
        self->pivots[i] += column;
    if (info != 0 && self->info == 0) self->info = column + info;
}

/* Applies the swaps of the rows from `first` up to `end` to the panel at `column`. */
static void swap_rows(const step *self, int column, int first, int end) {
    const int width = width_at(self, column), from = first + 1, forwards = 1;
    self->lapack->laswp(&width, bw_dense_at(self->a, 0, column), &self->a.leading, &from, &end, self->pivots,
                        &forwards);
}

/* The first task also factors its panel for the next step, while the others are still at work. */
static void update_lu_panels(void *context, int64_t begin, int64_t end) {
    step *self = context;
    const int next = self->k + PANEL;
    for (int64_t task = begin; task < end; task++) {
        const int column = later_panel(self, task);
        swap_rows(self, column, self->k, next);
        solve_rows(self, column, "L", "N", "U");
        subtract_product(self, column, self->n - next, "N", bw_dense_at(self->a, next, self->k));
        if (task == 0) factor_panel(self, column);
    }
}

static void swap_earlier_panels(void *context, int64_t begin, int64_t end) {
    const step *self = context;
    for (int64_t panel = begin; panel < end; panel++)
        swap_rows(self, (int)panel * PANEL, ((int)panel + 1) * PANEL, self->n);
}

int bw_blocked_getrf(const bw_factorisations *lapack, bw_dense a, int n, int *pivots) {
    step self = {.lapack = lapack, .a = a, .n = n, .pivots = pivots};
    if (n < BW_BLOCKED_SIDE) {
        lapack->getrf(&n, &n, a.data, &a.leading, pivots, &self.info);
        return self.info;
    }
    factor_panel(&self, 0);
    for (; self.k + PANEL < n; self.k += PANEL) {
        for_later_panels(&self, update_lu_panels);
        if (bw_is_interrupted()) return 0; /* the next pivots may be missing */
    }
    bw_parallel_for((n - 1) / PANEL, 1, swap_earlier_panels, &self);
    return self.info;
}

static void solve_columns(void *context, int64_t begin, int64_t end) {
    const step *self = context;
    const int count = (int)(end - begin);
    int info = 0;
    self->lapack->getrs("N", &self->n, &count, self->a.data, &self->a.leading, self->pivots,
                        bw_dense_at(self->b, 0, (int)begin), &self->b.leading, &info, 1);
}

int bw_blocked_gesv(const bw_factorisations *lapack, bw_dense a, int n, int *pivots, bw_dense b,
                    int columns) {
    int info = 0;
    if (n < BW_BLOCKED_SIDE && (int64_t)n * n * columns < SHARED_SOLVE) {
        lapack->gesv(&n, &columns, a.data, &a.leading, pivots, b.data, &b.leading, &info);
        return info;
    }
    info = bw_blocked_getrf(lapack, a, n, pivots);
    if (info != 0 || bw_is_interrupted()) return info;
    const int tasks = 2 * ((columns - 1) / (2 * PANEL) + 1);
    const int each = ((columns - 1) / tasks / FEWEST_SIDES + 1) * FEWEST_SIDES;
    step self = {.lapack = lapack, .a = a, .b = b, .n = n, .pivots = pivots};
    bw_parallel_for(columns, each, solve_columns, &self);
    return 0;
}
