#include "kernels/factors/lapack.h"

#include <limits.h>
#include <math.h>

#include "core/strided.h"
#include "kernels/factors/blocked.h"
#include "kernels/math/scalar_math.h"

/* LAPACK sizes the workspace of eigenvectors and singular vectors, about 4 n^2, in 32 bits. */
enum { MAX_SPECTRAL_SIDE = 23000 };
enum { MANY_ELEMENTS = 256 };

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

/* How many doubles make an element. */
enum { REAL = 1, COMPLEX = 2 };

static int parts_of(const bw_lapack_problem *p) {
    return bw_dtype_is_complex(p->dtype) ? COMPLEX : REAL;
}

static const bw_factorisations *routines_for(const bw_lapack_problem *p) {
    return parts_of(p) == COMPLEX ? &p->blas->z : &p->blas->d;
}

/* Takes the workspace that a query asked for. */
static double *take_work(scratch *room, double wanted, int parts, int *length) {
    *length = wanted < INT_MAX ? (int)wanted : INT_MAX;
    return take(room, wanted < INT_MAX ? *length : INT64_MAX, parts * sizeof(double));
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

static bw_element_c128 value_at(bw_dense matrix, int row, int column) {
    const double *element = bw_dense_at(matrix, row, column);
    return bw_complex_f64(element[0], matrix.parts == COMPLEX ? element[1] : 0);
}

static bw_dense new_dense(scratch *room, int rows, int columns, int parts) {
    return (bw_dense){take(room, (int64_t)larger(rows, 1) * columns, parts * sizeof(double)), larger(rows, 1),
                      parts};
}

static bool is_double(bw_dtype dtype) {
    return bw_dtype_part(dtype) == BW_FLOAT64;
}

static bw_matrix as_matrix(bw_dense matrix) {
    const int64_t size = matrix.parts * (int64_t)sizeof(double);
    return (bw_matrix){(const char *)matrix.data, size, size * matrix.leading};
}

/* Copies a large matrix that needs no conversion, by strips and on all threads. False for any other. */
static bool copy_quickly(bw_dtype dtype, bw_matrix to, bw_matrix from, int rows, int columns) {
    if (!is_double(dtype) || (int64_t)rows * columns < MANY_ELEMENTS) return false;
    if (to.column_step > to.row_step)
        return copy_quickly(dtype, bw_matrix_transposed(to), bw_matrix_transposed(from), columns, rows);
    const bw_tensor target = {.data = (char *)to.data,
                              .dtype = dtype,
                              .rank = 2,
                              .shape = {rows, columns},
                              .strides = {to.row_step, to.column_step}};
    bw_tensor source = target;
    source.data = (char *)from.data;
    source.strides[0] = from.row_step;
    source.strides[1] = from.column_step;
    bw_copy_elements(&target, &source);
    return true;
}

/* Copies an operand into the corner of a matrix of zeros that has `rows` and `columns`. */
static bw_dense load(const bw_lapack_problem *p, scratch *room, bw_matrix from, int from_columns, int rows,
                     int columns) {
    bw_dense to = new_dense(room, rows, columns, parts_of(p));
    const bool fills = rows == p->rows && columns == from_columns, is_single = !is_double(p->dtype);
    if (to.data == NULL || (fills && copy_quickly(p->dtype, as_matrix(to), from, rows, columns))) return to;
    for (int j = 0; j < columns; j++) {
        for (int k = 0; k < to.parts; k++) {
            for (int i = 0; i < rows; i++) {
                bw_dense_at(to, i, j)[k] = 0;
                if (i >= p->rows || j >= from_columns) continue;
                const char *element = bw_matrix_from(from, i, j).data;
                bw_dense_at(to, i, j)[k] =
                    is_single ? ((const float *)element)[k] : ((const double *)element)[k];
            }
        }
    }
    return to;
}

static bw_dense load_a(const bw_lapack_problem *p, scratch *room) {
    return load(p, room, p->a, p->columns, p->rows, p->columns);
}

static void put(const bw_lapack_problem *p, int result, int64_t position, bw_element_c128 value) {
    const bw_dtype dtype = p->out_dtypes[result];
    if (dtype == BW_FLOAT64)
        ((double *)p->out[result])[position] = __real__ value;
    else if (dtype == BW_FLOAT32)
        ((float *)p->out[result])[position] = (float)__real__ value;
    else if (dtype == BW_COMPLEX128)
        ((bw_element_c128 *)p->out[result])[position] = value;
    else
        ((bw_element_c64 *)p->out[result])[position] = (bw_element_c64)value;
}

typedef enum part { WHOLE, LOWER, UPPER } part;

static void store(const bw_lapack_problem *p, int result, bw_dense from, int rows, int columns, part kept) {
    const int64_t size = bw_dtype_size(p->out_dtypes[result]);
    const bw_matrix to = {p->out[result], columns * size, size};
    if (kept == WHOLE && copy_quickly(p->out_dtypes[result], to, as_matrix(from), rows, columns)) return;
    for (int i = 0; i < rows; i++) {
        for (int j = 0; j < columns; j++) {
            bool is_zero = (kept == LOWER && j > i) || (kept == UPPER && j < i);
            put(p, result, (int64_t)i * columns + j, is_zero ? 0 : value_at(from, i, j));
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
static double largest_magnitude(bw_dense matrix, int rows, int columns) {
    double largest = 0;
    for (int j = 0; j < columns; j++) {
        for (int64_t i = 0; i < (int64_t)rows * matrix.parts; i++) {
            double magnitude = fabs(bw_dense_at(matrix, 0, j)[i]);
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
    bw_dense a = load_a(p, &room), b = load(p, &room, p->b, p->b_columns, p->rows, b_columns);
    int *pivots = take(&room, p->rows, sizeof(int));
    if (room.status == BW_OK) {
        info = bw_blocked_gesv(routines_for(p), a, p->rows, pivots, b, b_columns);
        store(p, 0, b, p->rows, p->b_columns, WHOLE);
    }
    return leave(&room, info, "Singular matrix");
}

/* LAPACK reads the rows of a lower triangle as the columns of an upper one, so nothing is transposed. */
static bw_status large_cholesky(const bw_lapack_problem *p, const char *complaint) {
    scratch room = {.err = p->err};
    const int n = p->rows;
    const bw_matrix transposed = bw_matrix_transposed(p->a);
    bw_dense a = {(double *)p->out[0], n, parts_of(p)};
    if (!copy_quickly(p->dtype, as_matrix(a), transposed, n, n)) a = load(p, &room, transposed, n, n, n);
    if (room.status != BW_OK) return leave(&room, 0, "");
    const int info = bw_blocked_potrf_upper(routines_for(p), a, n);
    for (int j = 0; j < n; j++) {
        memset(bw_dense_at(a, j + 1, j), 0, (size_t)(n - 1 - j) * a.parts * sizeof(double));
        for (int i = 0; i < n && !is_double(p->dtype); i++)
            put(p, 0, (int64_t)j * n + i, value_at(a, i, j));
    }
    return leave(&room, info, complaint);
}

bw_status bw_lapack_cholesky(const bw_lapack_problem *p) {
    static const char complaint[] = "Matrix is not positive definite";
    if (p->rows >= BW_BLOCKED_SIDE) return large_cholesky(p, complaint);
    scratch room = {.err = p->err};
    bw_dense a = load_a(p, &room);
    int info = 0;
    if (room.status == BW_OK) {
        routines_for(p)->potrf("L", &p->rows, a.data, &a.leading, &info, 1);
        store(p, 0, a, p->rows, p->rows, LOWER);
    }
    return leave(&room, info, complaint);
}

static bw_status log_determinant(const bw_lapack_problem *p, bw_element_c128 *sign, double *logarithm) {
    scratch room = {.err = p->err};
    bw_dense a = load_a(p, &room);
    int *pivots = take(&room, p->rows, sizeof(int));
    int is_singular = 1;
    if (room.status == BW_OK) is_singular = bw_blocked_getrf(routines_for(p), a, p->rows, pivots);
    *sign = is_singular ? 0 : 1;
    *logarithm = is_singular ? -INFINITY : 0;
    for (int i = 0; i < p->rows && !is_singular; i++) {
        bool was_swapped = pivots[i] != i + 1;
        const bw_element_c128 pivot = value_at(a, i, i);
        const double size = a.parts == REAL ? fabs(__real__ pivot) : hypot(__real__ pivot, __imag__ pivot);
        if (was_swapped != (a.parts == REAL && __real__ pivot < 0)) *sign = -*sign;
        if (a.parts == COMPLEX) *sign = bw_plain_multiply_c128(*sign, pivot / size);
        *logarithm += log(size);
    }
    return leave(&room, 0, "");
}

bw_status bw_lapack_slogdet(const bw_lapack_problem *p) {
    bw_element_c128 sign;
    double logarithm;
    BW_TRY(log_determinant(p, &sign, &logarithm));
    put(p, 0, 0, sign);
    put(p, 1, 0, logarithm);
    return BW_OK;
}

/* By way of the logarithm, as in NumPy, so that no partial product overflows. */
bw_status bw_lapack_det(const bw_lapack_problem *p) {
    bw_element_c128 sign;
    double logarithm;
    BW_TRY(log_determinant(p, &sign, &logarithm));
    put(p, 0, 0, bw_scale_c128(sign, exp(logarithm)));
    return BW_OK;
}

bw_status bw_lapack_qr(const bw_lapack_problem *p) {
    scratch room = {.err = p->err};
    const int m = p->rows, n = p->columns, reflectors = smaller(m, n), inner = p->full ? m : reflectors;
    bw_dense a = load(p, &room, p->a, n, m, larger(n, inner));
    double *scales = take(&room, reflectors, a.parts * sizeof(double));
    const bw_factorisations *lapack = routines_for(p);
    double to_factor[COMPLEX] = {0}, to_form[COMPLEX] = {0};
    int length = -1, info = 0;
    if (room.status == BW_OK) {
        lapack->geqrf(&m, &n, a.data, &a.leading, scales, to_factor, &length, &info);
        lapack->orgqr(&m, &inner, &reflectors, a.data, &a.leading, scales, to_form, &length, &info);
    }
    double *work = take_work(&room, fmax(fmax(to_factor[0], to_form[0]), larger(n, 1)), a.parts, &length);
    if (room.status == BW_OK) {
        lapack->geqrf(&m, &n, a.data, &a.leading, scales, work, &length, &info);
        store(p, 1, a, inner, n, UPPER);
        lapack->orgqr(&m, &inner, &reflectors, a.data, &a.leading, scales, work, &length, &info);
        store(p, 0, a, m, inner, WHOLE);
    }
    return leave(&room, info, "Incorrect argument found while performing QR factorization");
}

/* The workspaces of a spectral routine. Only a complex one has `reals`. */
typedef struct workspace {
    double *work, *reals;
    int *integers;
    int length, real_count, integer_count;
} workspace;

/* Where a routine writes the sizes that it wants. */
typedef struct query {
    double work[COMPLEX], reals;
    int integers;
} query;

static workspace asking(query *wanted) {
    return (workspace){wanted->work, &wanted->reals, &wanted->integers, -1, -1, -1};
}

static workspace take_workspace(scratch *room, const query *wanted, int parts) {
    workspace space = {.integer_count = wanted->integers};
    space.work = take_work(room, wanted->work[0], parts, &space.length);
    if (parts == COMPLEX) space.reals = take_work(room, wanted->reals, REAL, &space.real_count);
    space.integers = take(room, wanted->integers, sizeof(int));
    return space;
}

static void mirror_lower_triangle(bw_dense a, int n) {
    for (int j = 0; j < n; j++)
        for (int i = j + 1; i < n; i++) {
            bw_dense_at(a, j, i)[0] = bw_dense_at(a, i, j)[0];
            if (a.parts == COMPLEX) bw_dense_at(a, j, i)[1] = -bw_dense_at(a, i, j)[1];
        }
}

static int call_eigh(const bw_lapack_problem *p, const char *job, bw_dense a, bw_dense values,
                     workspace space) {
    const char *triangle = p->mirrored ? "U" : "L";
    int info = 0;
    if (a.parts == COMPLEX)
        p->blas->zheevd(job, triangle, &p->rows, a.data, &a.leading, values.data, space.work, &space.length,
                        space.reals, &space.real_count, space.integers, &space.integer_count, &info, 1, 1);
    else
        p->blas->dsyevd(job, triangle, &p->rows, a.data, &a.leading, values.data, space.work, &space.length,
                        space.integers, &space.integer_count, &info, 1, 1);
    return info;
}

static bw_status diagonalise(const bw_lapack_problem *p, bool vectors) {
    const char *job = vectors ? "V" : "N";
    scratch room = {.err = p->err};
    const int n = p->rows;
    bw_dense a = load_a(p, &room), values = new_dense(&room, n, 1, REAL);
    query wanted = {0};
    int info = 0;
    if (room.status == BW_OK) call_eigh(p, job, a, values, asking(&wanted));
    const workspace space = take_workspace(&room, &wanted, a.parts);
    if (room.status == BW_OK) {
        if (p->mirrored) mirror_lower_triangle(a, n);
        info = call_eigh(p, job, a, values, space);
        store(p, 0, values, n, 1, WHOLE);
        if (vectors) store(p, 1, a, n, n, WHOLE);
    }
    return leave(&room, info, "Eigenvalues did not converge");
}

bw_status bw_lapack_eigh(const bw_lapack_problem *p) {
    BW_TRY(check_spectral_side(p));
    return diagonalise(p, true);
}

bw_status bw_lapack_eigenvalues(const bw_lapack_problem *p) {
    return diagonalise(p, false);
}

static int call_svd(const bw_lapack_problem *p, const char *job, bw_dense a, bw_dense u, bw_dense values,
                    bw_dense vt, workspace space) {
    int info = 0;
    if (a.parts == COMPLEX)
        p->blas->zgesdd(job, &p->rows, &p->columns, a.data, &a.leading, values.data, u.data, &u.leading,
                        vt.data, &vt.leading, space.work, &space.length, space.reals, space.integers, &info,
                        1);
    else
        p->blas->dgesdd(job, &p->rows, &p->columns, a.data, &a.leading, values.data, u.data, &u.leading,
                        vt.data, &vt.leading, space.work, &space.length, space.integers, &info, 1);
    return info;
}

/* The results are u, s and vt if `vectors`, and else s alone. */
static bw_status decompose(const bw_lapack_problem *p, bool vectors) {
    scratch room = {.err = p->err};
    const int m = p->rows, n = p->columns, count = smaller(m, n), values_result = vectors ? 1 : 0;
    const int inner = vectors ? count : 0, u_columns = p->full ? m : inner, vt_rows = p->full ? n : inner;
    const char *job = !vectors ? "N" : p->full ? "A" : "S";
    bw_dense a = load_a(p, &room), values = new_dense(&room, count, 1, REAL);
    bw_dense u = new_dense(&room, m, u_columns, a.parts), vt = new_dense(&room, vt_rows, n, a.parts);
    if (room.status != BW_OK) return leave(&room, 0, "");

    const double largest = largest_magnitude(a, m, n);
    if (count == 0 || !isfinite(largest)) {
        const double diagonal = count == 0 ? 1 : NAN, elsewhere = count == 0 ? 0 : NAN;
        store_pattern(p, 0, m, u_columns, diagonal, elsewhere);
        store_pattern(p, values_result, count, 1, NAN, NAN);
        store_pattern(p, 2, vt_rows, n, diagonal, elsewhere);
        return leave(&room, isnan(largest), "SVD did not converge");
    }
    query wanted = {0};
    call_svd(p, job, a, u, values, vt, asking(&wanted));
    /* The query leaves these two to LAPACK's manual. */
    wanted.integers = 8 * count;
    wanted.reals = count * (vectors ? fmax(5.0 * count + 7, 2.0 * larger(m, n) + 2.0 * count + 1) : 7);
    const workspace space = take_workspace(&room, &wanted, a.parts);
    int info = 0;
    if (room.status == BW_OK) {
        info = call_svd(p, job, a, u, values, vt, space);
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

static int call_lstsq(const bw_lapack_problem *p, bw_dense a, bw_dense b, int b_columns, bw_dense values,
                      workspace space) {
    int32_t *rank = (int32_t *)p->out[1];
    int info = 0;
    if (a.parts == COMPLEX)
        p->blas->zgelsd(&p->rows, &p->columns, &b_columns, a.data, &a.leading, b.data, &b.leading,
                        values.data, &p->rcond, rank, space.work, &space.length, space.reals, space.integers,
                        &info);
    else
        p->blas->dgelsd(&p->rows, &p->columns, &b_columns, a.data, &a.leading, b.data, &b.leading,
                        values.data, &p->rcond, rank, space.work, &space.length, space.integers, &info);
    return info;
}

bw_status bw_lapack_lstsq(const bw_lapack_problem *p) {
    static const char complaint[] = "SVD did not converge in Linear Least Squares";
    const int m = p->rows, n = p->columns, count = smaller(m, n);
    if (count == 0) {
        store_pattern(p, 0, n, p->b_columns, 0, 0);
        *(int32_t *)p->out[1] = 0;
        return BW_OK;
    }
    scratch room = {.err = p->err};
    /* LAPACK wants a column to solve for, with room for the solution. */
    const int b_columns = larger(p->b_columns, 1);
    bw_dense a = load_a(p, &room), b = load(p, &room, p->b, p->b_columns, larger(m, n), b_columns);
    bw_dense values = new_dense(&room, count, 1, REAL);
    if (room.status != BW_OK || !isfinite(largest_magnitude(a, m, n))) return leave(&room, 1, complaint);

    query wanted = {0};
    call_lstsq(p, a, b, b_columns, values, asking(&wanted));
    const workspace space = take_workspace(&room, &wanted, a.parts);
    int info = 0;
    if (room.status == BW_OK) {
        info = call_lstsq(p, a, b, b_columns, values, space);
        store(p, 0, b, n, p->b_columns, WHOLE);
        store(p, 2, values, count, 1, WHOLE);
    }
    return leave(&room, info, complaint);
}
