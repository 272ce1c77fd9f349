/* Brings each line of an array to the kernels as contiguous doubles, and takes the result back. */
#include "kernels/fourier/fft.h"

#include "core/clearing.h"
#include "core/interrupts.h"
#include "core/strided.h"
#include "core/threads.h"
#include "kernels/fourier/plans.h"
#include "kernels/loops/map.h"

enum {
    TILE = 8, /* lines that are copied together if they cross the rows, to use whole cache lines */
    POINTS_PER_TASK = 1 << 14,
};

/* The lines of the input or of the output. */
typedef struct side {
    bw_dtype dtype;
    int64_t count, step; /* of the elements that are copied */
    int64_t spacing;     /* the doubles that each takes in a copy */
    bool is_direct;      /* it needs no copy */
} side;

typedef struct job {
    bw_fft fft;
    const bw_fft_plan *plan;
    const bw_fft_kernels *kernels;
    side in, out;
    int64_t padded; /* the doubles that the kernels read */
    int64_t pitch;  /* the doubles from one copy to the next */
    int tile;
    bw_walk lines;
    atomic_bool lacks_memory;
} job;

static void transform(const job *self, const double *in, double *out, bool backward, double scale,
                      double *scratch) {
    if (self->plan->chirp == NULL)
        self->kernels->run_passes(&self->plan->passes, in, out, backward, scale, scratch);
    else
        self->kernels->convolve(self->plan, in, out, backward, scale, scratch);
}

static void transform_from_packed(const job *self, const double *in, double *out, double *scratch) {
    transform(self, in, out, false, 1, scratch);
    const double evens = out[0], odds = out[1];
    self->kernels->unpack(self->plan, out, out, false, self->fft.scale);
    double *last = out + self->fft.length;
    out[0] = (evens + odds) * self->fft.scale;
    last[0] = (evens - odds) * self->fft.scale;
    out[1] = last[1] = 0;
}

static void transform_to_packed(const job *self, const double *in, double *out, double *scratch) {
    const double first = in[0], last = in[self->fft.length];
    self->kernels->unpack(self->plan, in, out, true, 2);
    out[0] = first + last;
    out[1] = first - last;
    transform(self, out, out, true, self->fft.scale, scratch);
}

static void complete_spectrum(double *terms, int64_t length) {
    terms[1] = 0;
    for (int64_t k = 1; k <= length / 2 && !bw_is_interrupted_at(k); k++) {
        terms[2 * (length - k)] = terms[2 * k];
        terms[2 * (length - k) + 1] = -terms[2 * k + 1];
    }
}

/* Real data of an odd length is transformed as complex data, in a copy. */
static void transform_line(const job *self, double *in, double *out, double *scratch) {
    const bw_fft_kind kind = self->fft.kind;
    if (!self->plan->is_packed) {
        if (kind == BW_FFT_TO_REAL) complete_spectrum(in, self->fft.length);
        transform(self, in, out, kind == BW_FFT_BACKWARD || kind == BW_FFT_TO_REAL, self->fft.scale, scratch);
    } else if (kind == BW_FFT_FROM_REAL) {
        transform_from_packed(self, in, out, scratch);
    } else {
        transform_to_packed(self, in, out, scratch);
    }
}

static inline __attribute__((always_inline)) void copy_as(bw_dtype dtype, bool is_input, const side *own,
                                                          char *const lines[], int count, double *copies,
                                                          int64_t pitch) {
    const bool is_single = dtype == BW_FLOAT32 || dtype == BW_COMPLEX64;
    const int64_t length = own->count, step = own->step, spacing = own->spacing;
    for (int64_t i = 0; i < length; i++) {
        for (int line = 0; line < count; line++) {
            char *element = lines[line] + i * step;
            double *copy = copies + line * pitch + i * spacing;
            for (int part = 0; part <= bw_dtype_is_complex(dtype); part++) {
                if (is_input)
                    copy[part] = is_single ? ((float *)element)[part] : ((double *)element)[part];
                else if (is_single)
                    ((float *)element)[part] = (float)copy[part];
                else
                    ((double *)element)[part] = copy[part];
            }
        }
    }
}

static inline __attribute__((always_inline)) void
copy_part(bool is_input, const side *own, char *const lines[], int count, double *copies, int64_t pitch) {
    if (own->dtype == BW_FLOAT32)
        copy_as(BW_FLOAT32, is_input, own, lines, count, copies, pitch);
    else if (own->dtype == BW_FLOAT64)
        copy_as(BW_FLOAT64, is_input, own, lines, count, copies, pitch);
    else if (own->dtype == BW_COMPLEX64)
        copy_as(BW_COMPLEX64, is_input, own, lines, count, copies, pitch);
    else
        copy_as(BW_COMPLEX128, is_input, own, lines, count, copies, pitch);
}

static inline __attribute__((always_inline)) void
copy_lines(bool is_input, const side *own, char *const lines[], int count, double *copies, int64_t pitch) {
    side part = *own;
    for (int64_t first = 0; first < own->count; first += POINTS_PER_TASK) {
        if (first > 0 && bw_is_interrupted()) return;
        char *starts[TILE];
        for (int line = 0; line < count; line++)
            starts[line] = lines[line] + first * own->step;
        part.count = bw_lesser(POINTS_PER_TASK, own->count - first);
        copy_part(is_input, &part, starts, count, copies + first * own->spacing, pitch);
    }
}

static void transform_tile(const job *self, char *const inputs[], char *const outputs[], int count,
                           double *scratch) {
    double *copies = scratch + self->plan->scratch;
    if (!self->in.is_direct) {
        const bool has_gaps = self->in.count * (bw_dtype_is_complex(self->in.dtype) ? 2 : 1) < self->padded;
        for (int line = 0; has_gaps && line < count; line++)
            bw_clear_watched(copies + line * self->pitch, (size_t)self->padded * sizeof *copies);
        copy_lines(true, &self->in, inputs, count, copies, self->pitch);
    }
    for (int line = 0; line < count; line++) {
        double *copy = copies + line * self->pitch;
        transform_line(self, self->in.is_direct ? (double *)inputs[line] : copy,
                       self->out.is_direct ? (double *)outputs[line] : copy, scratch);
    }
    if (!self->out.is_direct) copy_lines(false, &self->out, outputs, count, copies, self->pitch);
}

static void transform_lines(void *context, int64_t begin, int64_t end) {
    job *self = context;
    const int64_t copies = self->in.is_direct && self->out.is_direct ? 0 : self->tile * self->pitch;
    bw_buffer *scratch = NULL;
    bw_error ignored;
    if (bw_buffer_new((size_t)(self->plan->scratch + copies) * sizeof(double), &scratch, &ignored) != BW_OK) {
        atomic_store(&self->lacks_memory, true);
        return;
    }
    bw_walk lines = self->lines;
    if (begin > 0) bw_walk_seek(&lines, begin / lines.length);
    int64_t position = begin > 0 ? begin % lines.length : 0;
    while (begin < end) {
        char *inputs[TILE], *outputs[TILE];
        int count = 0;
        for (; count < self->tile && begin < end; count++, begin++, position++) {
            if (position == lines.length) {
                bw_walk_next(&lines);
                position = 0;
            }
            inputs[count] = lines.data[0] + position * lines.step[0];
            outputs[count] = lines.data[1] + position * lines.step[1];
        }
        transform_tile(self, inputs, outputs, count, (double *)scratch->data);
    }
    bw_buffer_release(scratch);
}

static side side_of(const job *self, const bw_tensor *array) {
    const int64_t length = self->fft.length;
    const bool is_real = self->fft.kind >= BW_FFT_FROM_REAL, is_complex = bw_dtype_is_complex(array->dtype);
    const int64_t needed = is_real && is_complex ? length / 2 + 1 : length;
    side own = {array->dtype, bw_lesser(needed, array->shape[self->fft.axis]), array->strides[self->fft.axis],
                is_complex || !self->plan->is_packed ? 2 : 1, false};
    own.is_direct = bw_dtype_part(own.dtype) == BW_FLOAT64 && own.count == needed &&
                    own.step == bw_dtype_size(own.dtype) && is_real == self->plan->is_packed;
    return own;
}

/* Walks over the starts of the lines. */
static void start_lines(job *self, const bw_tensor *x, const bw_tensor *out) {
    bw_tensor starts[2];
    bw_tensor_borrow(x, &starts[0]);
    bw_tensor_borrow(out, &starts[1]);
    starts[0].shape[self->fft.axis] = starts[1].shape[self->fft.axis] = 1;
    bw_walk_start(&self->lines, (const bw_tensor *[]){&starts[0], &starts[1]}, 2);
}

bw_status bw_fft_run(const bw_fft *fft, const bw_tensor *x, const bw_tensor *out, bw_error *err) {
    if (bw_tensor_count(out) == 0) return BW_OK;
    const bool is_packed = fft->kind >= BW_FFT_FROM_REAL && fft->length % 2 == 0;
    bw_buffer *plan = NULL;
    BW_TRY(bw_fft_plan_for(is_packed ? fft->length / 2 : fft->length, is_packed, &plan, err));
    job self;
    self.fft = *fft;
    self.plan = (const bw_fft_plan *)plan->data;
    self.kernels = bw_current_fft_kernels();
    self.in = side_of(&self, x);
    self.out = side_of(&self, out);
    self.padded = fft->kind == BW_FFT_TO_REAL ? 2 * (fft->length / 2 + 1) : 2 * self.plan->points;
    self.pitch = 2 * self.plan->points + 8; /* so that the copies do not share cache sets */
    atomic_init(&self.lacks_memory, false);
    start_lines(&self, x, out);
    const int64_t count = self.lines.rows * self.lines.length;
    const bool crosses_rows =
        self.in.step != bw_dtype_size(x->dtype) || self.out.step != bw_dtype_size(out->dtype);
    self.tile = crosses_rows ? (int)bw_lesser(TILE, count) : 1;
    const int64_t chunk = self.tile * bw_items_per_chunk(POINTS_PER_TASK, self.tile * fft->length);
    bw_parallel_for(count, chunk, transform_lines, &self);
    bw_buffer_release(plan);
    return atomic_load(&self.lacks_memory) ? bw_out_of_memory(err) : BW_OK;
}
