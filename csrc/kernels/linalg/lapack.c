#include "kernels/linalg/lapack.h"

#include <limits.h>
#include <math.h>

#include "core/buffer.h"

/* LAPACK sizes the workspace of eigenvectors and singular vectors, about 4 n^2, in 32 bits. */
enum { MAX_SPECTRAL_SIDE = 23000 };

/* Working memory. After a failure it gives only NULL, so one check covers several allocations. */
typedef struct scratch {
    bw_buffer *buffers[8];
    int count;
    bw_status status;
    bw_error *err;
} scratch;

static void *take(scratch *room, int64_t count, size_t size) {
    if (room->status == BW_OK && count > INT_MAX)
        room->status = bw_fail(room->err, BW_REFUSAL, "the matrix is too large for LAPACK's 32-bit indices");
    if (room->status == BW_OK)
        room->status = bw_buffer_new((size_t)count * size, &room->buffers[room->count], room->err);
    return room->status == BW_OK ? room->buffers[room->count++]->data : NULL;
}

/* Takes the workspace that a query asked for. */
static double *take_work(scratch *room, double wanted, int *length) {
    *length = wanted < INT_MAX ? (int)wanted : INT_MAX;
    return take(room, wanted < INT_MAX ? *length : INT64_MAX, sizeof(double));
}

/* Frees everything. Gives the first failure, which is `complaint` if LAPACK's `info` is not zero. */
static bw_status leave(scratch *room, int info, const char *complaint) {
    for (int i = 0; i < room->count; i++)
        bw_buffer_release(room->buffers[i]);
    if (room->status == BW_OK && info != 0) return bw_fail(room->err, BW_LINALG_ERROR, "%s", complaint);
    return room->status;
}

static int smaller(int a, int b) {
    return a < b ? a : b;
}

static int larger(int a, int b) {
    return a > b ? a : b;
}

/* A column-major matrix of doubles. */
typedef struct dense {
    double *data;
    int leading;
} dense;

static double *at(dense matrix, int row, int column) {
    return matrix.data + row + (int64_t)column * matrix.leading;
}

static dense new_dense(scratch *room, int rows, int columns) {
    return (dense){take(room, (int64_t)larger(rows, 1) * columns, sizeof(double)), larger(rows, 1)};
}

/* Copies an operand into the corner of a matrix of zeros that has `rows` and `columns`. */
static dense load(const bw_lapack_problem *p, scratch *room, bw_matrix from, int from_columns, int rows,
                  int columns) {
    dense to = new_dense(room, rows, columns);
    for (int j = 0; j < columns && to.data != NULL; j++) {
        for (int i = 0; i < rows; i++) {
            *at(to, i, j) = 0;
            if (i >= p->rows || j >= from_columns) continue;
            const char *element = bw_matrix_from(from, i, j).data;
            *at(to, i, j) = p->dtype == BW_FLOAT32 ? *(const float *)element : *(const double *)element;
        }
    }
    return to;
}

static dense load_a(const bw_lapack_problem *p, scratch *room) {
    return load(p, room, p->a, p->columns, p->rows, p->columns);
}

static void put(const bw_lapack_problem *p, int result, int64_t position, double value) {
    if (p->dtype == BW_FLOAT32)
        ((float *)p->out[result])[position] = (float)value;
    else
        ((double *)p->out[result])[position] = value;
}

typedef enum part { WHOLE, LOWER, UPPER } part;

static void store(const bw_lapack_problem *p, int result, dense from, int rows, int columns, part kept) {
    for (int i = 0; i < rows; i++) {
        for (int j = 0; j < columns; j++) {
            bool is_zero = (kept == LOWER && j > i) || (kept == UPPER && j < i);
            put(p, result, (int64_t)i * columns + j, is_zero ? 0 : *at(from, i, j));
        }
    }
}

/* Stores a matrix that has one value on its diagonal and another elsewhere. */
static void store_pattern(const bw_lapack_problem *p, int result, int rows, int columns, double diagonal,
                          double elsewhere) {
    for (int i = 0; i < rows; i++) {
        for (int j = 0; j < columns; j++)
            put(p, result, (int64_t)i * columns + j, i == j ? diagonal : elsewhere);
    }
}

/* NaN if there is one. LAPACK's SVD may print complaints, or never return, unless this is finite. */
static double largest_magnitude(dense matrix, int rows, int columns) {
    double largest = 0;
    for (int j = 0; j < columns; j++) {
        for (int i = 0; i < rows; i++) {
            double magnitude = fabs(*at(matrix, i, j));
            if (isnan(magnitude)) return magnitude;
            if (magnitude > largest) largest = magnitude;
        }
    }
    return largest;
}

static bw_status check_spectral_side(const bw_lapack_problem *p) {
    if (smaller(p->rows, p->columns) <= MAX_SPECTRAL_SIDE) return BW_OK;
    return bw_fail(p->err, BW_REFUSAL, "cannot decompose a matrix whose sides both exceed %d",
                   MAX_SPECTRAL_SIDE);
}

bw_status bw_lapack_solve(const bw_lapack_problem *p) {
    scratch room = {.err = p->err};
    /* Without a column to solve for, OpenBLAS would not notice a singular matrix. */
    int b_columns = larger(p->b_columns, 1), info = 0;
    dense a = load_a(p, &room), b = load(p, &room, p->b, p->b_columns, p->rows, b_columns);
    int *pivots = take(&room, p->rows, sizeof(int));
    if (room.status == BW_OK) {
        p->blas->dgesv(&p->rows, &b_columns, a.data, &a.leading, pivots, b.data, &b.leading, &info);
        store(p, 0, b, p->rows, p->b_columns, WHOLE);
    }
    return leave(&room, info, "Singular matrix");
}

bw_status bw_lapack_cholesky(const bw_lapack_problem *p) {
    scratch room = {.err = p->err};
    dense a = load_a(p, &room);
    int info = 0;
    if (room.status == BW_OK) {
        p->blas->dpotrf("L", &p->rows, a.data, &a.leading, &info, 1);
        store(p, 0, a, p->rows, p->rows, LOWER);
    }
    return leave(&room, info, "Matrix is not positive definite");
}

static bw_status log_determinant(const bw_lapack_problem *p, double *sign, double *logarithm) {
    scratch room = {.err = p->err};
    dense a = load_a(p, &room);
    int *pivots = take(&room, p->rows, sizeof(int));
    int is_singular = 1;
    if (room.status == BW_OK) p->blas->dgetrf(&p->rows, &p->rows, a.data, &a.leading, pivots, &is_singular);
    *sign = is_singular ? 0 : 1;
    *logarithm = is_singular ? -INFINITY : 0;
    for (int i = 0; i < p->rows && !is_singular; i++) {
        bool was_swapped = pivots[i] != i + 1;
        if (was_swapped != (*at(a, i, i) < 0)) *sign = -*sign;
        *logarithm += log(fabs(*at(a, i, i)));
    }
    return leave(&room, 0, "");
}

bw_status bw_lapack_slogdet(const bw_lapack_problem *p) {
    double sign, logarithm;
    BW_TRY(log_determinant(p, &sign, &logarithm));
    put(p, 0, 0, sign);
    put(p, 1, 0, logarithm);
    return BW_OK;
}

/* By way of the logarithm, as in NumPy, so that no partial product overflows. */
bw_status bw_lapack_det(const bw_lapack_problem *p) {
    double sign, logarithm;
    BW_TRY(log_determinant(p, &sign, &logarithm));
    put(p, 0, 0, sign * exp(logarithm));
    return BW_OK;
}

bw_status bw_lapack_qr(const bw_lapack_problem *p) {
    scratch room = {.err = p->err};
    const int m = p->rows, n = p->columns, reflectors = smaller(m, n), inner = p->full ? m : reflectors;
    dense a = load(p, &room, p->a, n, m, larger(n, inner));
    double *scales = take(&room, reflectors, sizeof(double));
    double wanted_to_factor = 0, wanted_to_form = 0;
    int length = -1, info = 0;
    if (room.status == BW_OK) {
        p->blas->dgeqrf(&m, &n, a.data, &a.leading, scales, &wanted_to_factor, &length, &info);
        p->blas->dorgqr(&m, &inner, &reflectors, a.data, &a.leading, scales, &wanted_to_form, &length, &info);
    }
    double *work = take_work(&room, fmax(fmax(wanted_to_factor, wanted_to_form), larger(n, 1)), &length);
    if (room.status == BW_OK) {
        p->blas->dgeqrf(&m, &n, a.data, &a.leading, scales, work, &length, &info);
        store(p, 1, a, inner, n, UPPER);
        p->blas->dorgqr(&m, &inner, &reflectors, a.data, &a.leading, scales, work, &length, &info);
        store(p, 0, a, m, inner, WHOLE);
    }
    return leave(&room, info, "Incorrect argument found while performing QR factorization");
}

bw_status bw_lapack_eigh(const bw_lapack_problem *p) {
    BW_TRY(check_spectral_side(p));
    scratch room = {.err = p->err};
    const int n = p->rows;
    dense a = load_a(p, &room), values = new_dense(&room, n, 1);
    double wanted = 0;
    int length = -1, wanted_integers = 0, info = 0;
    if (room.status == BW_OK)
        p->blas->dsyevd("V", "L", &n, a.data, &a.leading, values.data, &wanted, &length, &wanted_integers,
                        &length, &info, 1, 1);
    double *work = take_work(&room, wanted, &length);
    int *integers = take(&room, wanted_integers, sizeof(int));
    if (room.status == BW_OK) {
        p->blas->dsyevd("V", "L", &n, a.data, &a.leading, values.data, work, &length, integers,
                        &wanted_integers, &info, 1, 1);
        store(p, 0, values, n, 1, WHOLE);
        store(p, 1, a, n, n, WHOLE);
    }
    return leave(&room, info, "Eigenvalues did not converge");
}

/* The results are u, s and vt if `vectors`, and else s alone. */
static bw_status decompose(const bw_lapack_problem *p, bool vectors) {
    scratch room = {.err = p->err};
    const int m = p->rows, n = p->columns, count = smaller(m, n), values_result = vectors ? 1 : 0;
    const int inner = vectors ? count : 0, u_columns = p->full ? m : inner, vt_rows = p->full ? n : inner;
    const char *job = !vectors ? "N" : p->full ? "A" : "S";
    dense a = load_a(p, &room), values = new_dense(&room, count, 1);
    dense u = new_dense(&room, m, u_columns), vt = new_dense(&room, vt_rows, n);
    int *integers = take(&room, 8 * (int64_t)count, sizeof(int));
    int length = -1, info = 0;
    if (room.status != BW_OK) return leave(&room, 0, "");

    const double largest = largest_magnitude(a, m, n);
    if (count == 0 || !isfinite(largest)) {
        const double diagonal = count == 0 ? 1 : NAN, elsewhere = count == 0 ? 0 : NAN;
        store_pattern(p, 0, m, u_columns, diagonal, elsewhere);
        store_pattern(p, values_result, count, 1, NAN, NAN);
        store_pattern(p, 2, vt_rows, n, diagonal, elsewhere);
        return leave(&room, isnan(largest), "SVD did not converge");
    }
    double wanted = 0;
    p->blas->dgesdd(job, &m, &n, a.data, &a.leading, values.data, u.data, &u.leading, vt.data, &vt.leading,
                    &wanted, &length, integers, &info, 1);
    double *work = take_work(&room, wanted, &length);
    if (room.status == BW_OK) {
        p->blas->dgesdd(job, &m, &n, a.data, &a.leading, values.data, u.data, &u.leading, vt.data,
                        &vt.leading, work, &length, integers, &info, 1);
        store(p, 0, u, m, u_columns, WHOLE);
        store(p, values_result, values, count, 1, WHOLE);
        store(p, 2, vt, vt_rows, n, WHOLE);
    }
    return leave(&room, info, "SVD did not converge");
}

bw_status bw_lapack_svd(const bw_lapack_problem *p) {
    BW_TRY(check_spectral_side(p));
    return decompose(p, true);
}

bw_status bw_lapack_singular_values(const bw_lapack_problem *p) {
    return decompose(p, false);
}

bw_status bw_lapack_lstsq(const bw_lapack_problem *p) {
    static const char complaint[] = "SVD did not converge in Linear Least Squares";
    const int m = p->rows, n = p->columns, count = smaller(m, n);
    int32_t *rank = (int32_t *)p->out[1];
    if (count == 0) {
        store_pattern(p, 0, n, p->b_columns, 0, 0);
        *rank = 0;
        return BW_OK;
    }
    scratch room = {.err = p->err};
    /* LAPACK wants a column to solve for, with room for the solution. */
    const int b_columns = larger(p->b_columns, 1);
    dense a = load_a(p, &room), b = load(p, &room, p->b, p->b_columns, larger(m, n), b_columns);
    dense values = new_dense(&room, count, 1);
    if (room.status != BW_OK || !isfinite(largest_magnitude(a, m, n))) return leave(&room, 1, complaint);

    double wanted = 0;
    int length = -1, wanted_integers = 0, info = 0;
    p->blas->dgelsd(&m, &n, &b_columns, a.data, &a.leading, b.data, &b.leading, values.data, &p->rcond, rank,
                    &wanted, &length, &wanted_integers, &info);
    double *work = take_work(&room, wanted, &length);
    int *integers = take(&room, wanted_integers, sizeof(int));
    if (room.status == BW_OK) {
        p->blas->dgelsd(&m, &n, &b_columns, a.data, &a.leading, b.data, &b.leading, values.data, &p->rcond,
                        rank, work, &length, integers, &info);
        store(p, 0, b, n, p->b_columns, WHOLE);
        store(p, 2, values, count, 1, WHOLE);
    }
    return leave(&room, info, complaint);
}
