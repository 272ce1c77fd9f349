/* Loops over the elements of arrays. */
#include "loops/dependence.h"
#include "loops/lowering/lowering.h"

enum {
    MOST_UNROLLED = 16,
    FEW_UNROLLED = 4,
    /* Fused groups serve larger shapes, where their start is soon paid for. */
    LARGEST_CONSTANT_SHAPE = 4096,
    LARGEST_CHANGING_SHAPE = 16384,
};

bw_access bw_access_to(bw_lowering *self, const bw_array *view, bw_stmt *const indices[]) {
    bw_access element = view->first;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        const bw_direction along = view->directions[axis];
        if (along.axis < 0) continue;
        bw_stmt *distance = BW_MAP(self->b, multiply, indices[axis], bw_make_integer(self->b, along.step));
        element.indices[along.axis] = BW_MAP(self->b, add, element.indices[along.axis], distance);
    }
    return element;
}

bw_stmt *bw_element_of(bw_lowering *self, bw_array *array, bw_stmt *const indices[]) {
    if (array->scalar != NULL) return array->scalar;
    if (array->formula == NULL) {
        const bw_access element = bw_access_to(self, array, indices);
        return bw_make_load(self->b, &element);
    }
    /* In x * x, the formula of x is computed once. */
    const size_t bytes = (size_t)array->shape.rank * sizeof *indices;
    if (bytes == 0) return array->formula(self, array, indices);
    if (array->last_element == NULL || array->last_block != self->b->block ||
        memcmp(array->last_indices, indices, bytes) != 0) {
        array->last_element = array->formula(self, array, indices);
        array->last_block = self->b->block;
        memcpy(array->last_indices, indices, bytes);
    }
    return array->last_element;
}

bw_stmt *bw_sizes_equal(bw_lowering *self, bw_stmt *a, bw_stmt *b) {
    return BW_MAP(self->b, equal, a, b);
}

bw_stmt *bw_broadcast_element(bw_lowering *self, bw_array *array, const bw_shape *shape,
                              bw_stmt *const indices[]) {
    bw_nest_builder *b = self->b;
    bw_stmt *own[BW_NEST_RANK], *zero = bw_make_integer(b, 0);
    for (int axis = 0; axis < array->shape.rank; axis++) {
        bw_stmt *size = array->shape.sizes[axis];
        const int outer = axis + shape->rank - array->shape.rank;
        own[axis] = outer < 0 || bw_equals(size, 1) ? zero : indices[outer];
        if (self->may_stretch)
            own[axis] = BW_MAP(b, where, BW_MAP(b, equal, size, bw_make_integer(b, 1)), zero, own[axis]);
    }
    return bw_element_of(self, array, own);
}

int64_t bw_constant_count(const bw_shape *shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        const bw_stmt *size = shape->sizes[axis];
        if (!bw_is_constant(size) || __builtin_mul_overflow(count, size->low, &count)) return -1;
    }
    return count;
}

double bw_most_elements(const bw_shape *shape) {
    double count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= (double)shape->sizes[axis]->high;
    return count;
}

static bool suits_a_nest(const bw_shape *shape) {
    if (bw_constant_count(shape) >= 0) return bw_constant_count(shape) <= LARGEST_CONSTANT_SHAPE;
    if (bw_most_elements(shape) <= LARGEST_CHANGING_SHAPE) return true;
    /* What is left is a row, or a slice whose length changes from turn to turn. */
    const bw_stmt *length = NULL;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (bw_equals(shape->sizes[axis], 1)) continue;
        if (length != NULL) return false;
        length = shape->sizes[axis];
    }
    return length->block->parent != NULL || (length->kind == BW_STMT_SIZE && length->memory->rank > 1);
}

typedef struct walk {
    bw_lowering *lowering;
    const bw_shape *shape;
    bw_index_visitor visit;
    void *context;
    bool is_unrolled;
    int axis;
    bw_stmt *indices[BW_NEST_RANK];
} walk;

static void walk_axes(walk *self);

static void walk_with_index(void *context, bw_stmt *index) {
    walk *self = context;
    self->indices[self->axis++] = index;
    walk_axes(self);
    self->axis--;
}

static void walk_axes(walk *self) {
    bw_nest_builder *b = self->lowering->b;
    if (self->axis == self->shape->rank) {
        self->visit(self->context, self->indices);
        return;
    }
    bw_stmt *size = self->shape->sizes[self->axis];
    if (!self->is_unrolled && !bw_equals(size, 1)) {
        bw_make_loop(b, bw_make_integer(b, 0), size, walk_with_index, self);
        return;
    }
    for (int64_t i = 0; i < size->low; i++)
        walk_with_index(self, bw_make_integer(b, i));
}

/* A checked version is kept short, since it is compiled more often than it is run. */
static bool is_unrolled(const bw_lowering *self, const bw_shape *shape) {
    const int64_t count = bw_constant_count(shape), most = self->b->may_assume ? MOST_UNROLLED : FEW_UNROLLED;
    return count >= 0 && (count <= 1 || count <= most / self->weight);
}

void bw_for_each_index(bw_lowering *self, const bw_shape *shape, bw_index_visitor visit, void *context) {
    if (!suits_a_nest(shape)) bw_give_up_for(self->b, (bw_cause){.reason = BW_REASON_large_array});
    if (bw_constant_count(shape) != 0)
        walk_axes(&(walk){self, shape, visit, context, .is_unrolled = is_unrolled(self, shape)});
}

/* ---- Assignments ---- */

typedef struct assignment {
    bw_lowering *lowering;
    const bw_array *view;
    bw_array *value;
    bw_stmt *elements[MOST_UNROLLED];
    int read_count, written_count;
} assignment;

static void read_element(void *context, bw_stmt *const indices[]) {
    assignment *self = context;
    self->elements[self->read_count++] =
        bw_broadcast_element(self->lowering, self->value, &self->view->shape, indices);
}

static void write_element(void *context, bw_stmt *const indices[]) {
    assignment *self = context;
    const bw_access element = bw_access_to(self->lowering, self->view, indices);
    bw_make_store(self->lowering->b, &element, self->elements[self->written_count++]);
}

static void copy_element(void *context, bw_stmt *const indices[]) {
    assignment *self = context;
    self->read_count = self->written_count = 0;
    read_element(self, indices);
    write_element(self, indices);
}

static void copy_elements(bw_lowering *self, const bw_array *view, bw_array *value) {
    bw_for_each_index(self, &view->shape, copy_element, &(assignment){self, view, .value = value});
}

static bool has_independent_turns(void *nest, bw_stmt *stmt) {
    return stmt->kind != BW_STMT_LOOP || !bw_mark_dependences(nest, stmt);
}

/* Copies in one pass, unless that would overwrite an element before it is read. */
static bool try_copy_in_place(bw_lowering *self, const bw_array *view, bw_array *value) {
    copy_elements(self, view, value);
    bw_stmt *loop = self->b->block->last;
    if (loop == NULL || bw_stmt_visit(loop, has_independent_turns, self->b->nest)) return true;
    bw_stmt_remove(loop);
    return false;
}

static void assign(bw_lowering *self, const bw_array *view, bw_array *value, bool is_new) {
    if (is_unrolled(self, &view->shape)) {
        assignment all = {self, view, .value = value};
        bw_for_each_index(self, &view->shape, read_element, &all);
        bw_for_each_index(self, &view->shape, write_element, &all);
    } else if (is_new || value->scalar != NULL) {
        copy_elements(self, view, value);
    } else if (self->may_stretch || !try_copy_in_place(self, view, value)) {
        bw_array *spare = bw_new_scratch(self, view->dtype, &view->shape);
        copy_elements(self, spare, value);
        copy_elements(self, view, spare);
    }
}

/* A size that only a run knows may turn out to be one, and be stretched. That is rare, so it gets loops of
 * its own. */
static void assign_at_any_sizes(bw_lowering *self, const bw_array *view, bw_array *value, bool is_new) {
    bw_nest_builder *b = self->b;
    bw_stmt *sizes_agree = value->sizes_agree;
    for (int axis = 0; axis < value->shape.rank; axis++) {
        bw_stmt *size = value->shape.sizes[axis];
        const int outer = axis + view->shape.rank - value->shape.rank;
        if (outer >= 0 && !bw_equals(size, 1))
            sizes_agree =
                BW_MAP(b, bitwise_and, sizes_agree, bw_sizes_equal(self, size, view->shape.sizes[outer]));
    }
    if (bw_equals(sizes_agree, 1)) {
        assign(self, view, value, is_new);
        return;
    }
    const bw_branch branch = bw_start_branch(b, sizes_agree);
    branch.stmt->blocks[1]->is_rare = true;
    for (int side = 0; side < 2; side++) {
        self->may_stretch = side == 1;
        bw_enter_side(b, &branch, side == 0);
        assign(self, view, value, is_new);
        bw_leave_side(b, &branch);
    }
    self->may_stretch = false;
    bw_finish_branch(b, &branch);
}

void bw_assign(bw_lowering *self, const bw_array *view, bw_array *value) {
    if (!bw_are_same_view(self, view, value)) assign_at_any_sizes(self, view, value, false);
}

bw_array *bw_copy_of(bw_lowering *self, bw_array *array) {
    bw_array *copy = bw_new_scratch(self, array->dtype, &array->shape);
    assign_at_any_sizes(self, copy, array, true);
    copy->is_dense = array->is_dense;
    return copy;
}

bw_array *bw_as_view(bw_lowering *self, bw_array *array) {
    return array->first.memory != NULL ? array : bw_copy_of(self, array);
}

bool bw_are_same_view(bw_lowering *self, const bw_array *a, const bw_array *b) {
    const bw_memory *memory = a->first.memory;
    if (memory == NULL || memory != b->first.memory || a->shape.rank != b->shape.rank) return false;
    for (int axis = 0; axis < memory->rank; axis++) {
        if (a->first.indices[axis] != b->first.indices[axis]) return false;
    }
    for (int axis = 0; axis < a->shape.rank; axis++) {
        const bw_direction one = a->directions[axis], other = b->directions[axis];
        if (one.axis != other.axis || one.step != other.step ||
            !bw_equals(bw_sizes_equal(self, a->shape.sizes[axis], b->shape.sizes[axis]), 1))
            return false;
    }
    return true;
}
