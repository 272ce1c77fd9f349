#include "loops/ranges.h"

#include "kernels/math/scalar_ops.h"

enum {
    DEEPEST_FORM = 10,
    LARGEST_FACTOR = 1 << 23,
    PROOF_STEPS = 48,
    NEWEST_FACTS = 32,
};

/* ---- Constant bounds ---- */

typedef struct range {
    bw_wide low, high;
} range;

static bw_wide lesser(bw_wide a, bw_wide b) {
    return a < b ? a : b;
}

static bw_wide greater(bw_wide a, bw_wide b) {
    return a > b ? a : b;
}

static range range_of(const bw_stmt *stmt) {
    return (range){stmt->low, stmt->high};
}

static range range_of_dtype(bw_dtype dtype) {
    const int bits = 8 * (int)bw_dtype_size(dtype);
    if (dtype == BW_BOOL) return (range){0, 1};
    if (!bw_dtype_is_integer(dtype) || bits == 64) return (range){INT64_MIN, INT64_MAX};
    const bw_wide count = (bw_wide)1 << bits;
    return bw_dtype_is_signed(dtype) ? (range){-count / 2, count / 2 - 1} : (range){0, count - 1};
}

static bool has_range(bw_dtype dtype) {
    return dtype == BW_BOOL || (bw_dtype_is_integer(dtype) && dtype != BW_UINT64);
}

static range range_of_product(range a, range b) {
    const bw_wide corners[] = {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
    return (range){lesser(lesser(corners[0], corners[1]), lesser(corners[2], corners[3])),
                   greater(greater(corners[0], corners[1]), greater(corners[2], corners[3]))};
}

static range range_of_bits(bw_scalar_op op, range a, range b, range any) {
    if (op == BW_SCALAR_bitwise_and && (a.low >= 0 || b.low >= 0))
        return (range){0, lesser(a.low >= 0 ? a.high : any.high, b.low >= 0 ? b.high : any.high)};
    if (a.low < 0 || b.low < 0) return any;
    bw_wide ones = 0;
    while (ones < greater(a.high, b.high))
        ones = 2 * ones + 1;
    return (range){0, ones};
}

/* The true result's, which may lie outside the dtype. */
static range range_of_map(const bw_stmt *stmt, range any) {
    const range a = range_of(stmt->args[stmt->arg_count > 2]), b = range_of(stmt->args[stmt->arg_count - 1]);
    switch (stmt->variant) {
    case BW_SCALAR_add:
        return (range){a.low + b.low, a.high + b.high};
    case BW_SCALAR_subtract:
        return (range){a.low - b.high, a.high - b.low};
    case BW_SCALAR_multiply:
        return range_of_product(a, b);
    case BW_SCALAR_maximum:
        return (range){greater(a.low, b.low), greater(a.high, b.high)};
    case BW_SCALAR_minimum:
        return (range){lesser(a.low, b.low), lesser(a.high, b.high)};
    case BW_SCALAR_where:
        return (range){lesser(a.low, b.low), greater(a.high, b.high)};
    case BW_SCALAR_absolute:
        return (range){0, greater(-a.low, a.high)};
    case BW_SCALAR_remainder:
        return b.low >= 0 ? (range){0, greater(b.high - 1, 0)} : any;
    case BW_SCALAR_floor_divide:
        if (b.low <= 0) return any;
        return (range){a.low < 0 ? a.low / b.low - 1 : a.low / b.high, greater(a.high / b.low, 0)};
    case BW_SCALAR_right_shift:
        if (b.low != b.high || b.low < 0 || b.low > 63) return (range){lesser(a.low, 0), greater(a.high, 0)};
        return (range){a.low >> b.low, a.high >> b.low};
    case BW_SCALAR_bitwise_and:
    case BW_SCALAR_bitwise_or:
    case BW_SCALAR_bitwise_xor:
        return range_of_bits((bw_scalar_op)stmt->variant, a, b, any);
    default:
        return any;
    }
}

static range true_range(const bw_stmt *stmt, range any) {
    switch (stmt->kind) {
    case BW_STMT_CONSTANT: {
        const int64_t value = bw_scalar_to_int64(stmt->dtype, stmt->constant);
        return (range){value, value};
    }
    case BW_STMT_SIZE:
        return (range){0, INT64_MAX / bw_dtype_size(stmt->memory->dtype)};
    case BW_STMT_MAP:
        return stmt->dtype == BW_BOOL ? any : range_of_map(stmt, any);
    case BW_STMT_CAST:
        return has_range(stmt->args[0]->dtype) ? range_of(stmt->args[0]) : any;
    case BW_STMT_COUNTER: /* a loop that never runs still gets a range */
        return (range){stmt->args[0]->low, greater((bw_wide)stmt->args[1]->high - 1, stmt->args[0]->low)};
    case BW_STMT_POSITION:
        return (range){0, greater((bw_wide)stmt->args[1]->high - 1, 0)};
    default:
        return any;
    }
}

static bool is_affine_op(const bw_stmt *stmt) {
    return stmt->dtype == BW_INT64 &&
           (bw_is_map(stmt, BW_SCALAR_add) || bw_is_map(stmt, BW_SCALAR_subtract) ||
            bw_is_map(stmt, BW_SCALAR_multiply));
}

void bw_set_range(bw_stmt *stmt) {
    const range any = range_of_dtype(stmt->dtype);
    range found = has_range(stmt->dtype) ? true_range(stmt, any) : any;
    if (found.low >= any.low && found.high <= any.high)
        stmt->is_exact = is_affine_op(stmt);
    else if (stmt->is_exact && found.low <= any.high && found.high >= any.low)
        found = (range){greater(found.low, any.low), lesser(found.high, any.high)};
    else
        found = any;
    stmt->low = (int64_t)found.low;
    stmt->high = (int64_t)found.high;
}

/* ---- Forms ---- */

static void add_summand(bw_affine *form, bw_stmt *atom, int64_t factor) {
    int at = 0;
    while (at < form->count && form->terms[at].atom != atom)
        at++;
    if (at < form->count) factor += form->terms[at].factor;
    if (at == BW_AFFINE_TERMS || factor > LARGEST_FACTOR || factor < -LARGEST_FACTOR)
        form->is_lost = true;
    else if (factor != 0)
        form->terms[at == form->count ? form->count++ : at] = (bw_summand){atom, factor};
    else if (at < form->count)
        form->terms[at] = form->terms[--form->count];
}

bw_affine bw_affine_sum(bw_affine a, int64_t factor, const bw_affine *b) {
    const bw_wide largest = (bw_wide)1 << 96;
    a.is_lost |= b->is_lost || factor > LARGEST_FACTOR || factor < -LARGEST_FACTOR;
    a.is_lost |= b->constant > largest || b->constant < -largest;
    if (a.is_lost) return a;
    a.constant += factor * b->constant;
    for (int i = 0; i < b->count; i++)
        add_summand(&a, b->terms[i].atom, factor * b->terms[i].factor);
    return a;
}

bw_affine bw_affine_shifted(bw_affine a, bw_wide amount) {
    a.constant += amount;
    return a;
}

static bw_affine affine_of(bw_stmt *value, bool is_modular, int depth) {
    if (bw_is_constant(value)) return (bw_affine){.constant = value->low};
    const bw_affine atom = {.terms = {{value, 1}}, .count = 1};
    if (!is_affine_op(value) || !(is_modular || value->is_exact) || depth == DEEPEST_FORM) return atom;
    const bw_affine a = affine_of(value->args[0], is_modular, depth + 1);
    const bw_affine b = affine_of(value->args[1], is_modular, depth + 1);
    bw_affine form = atom;
    if (value->variant != BW_SCALAR_multiply)
        form = bw_affine_sum(a, value->variant == BW_SCALAR_add ? 1 : -1, &b);
    else if (bw_is_constant(value->args[1]))
        form = bw_affine_sum((bw_affine){0}, value->args[1]->low, &a);
    return form.is_lost ? atom : form;
}

bw_affine bw_affine_of(bw_stmt *value) {
    return affine_of(value, false, 0);
}

bw_affine bw_modular_affine_of(bw_stmt *value) {
    return affine_of(value, true, 0);
}

int64_t bw_factor_of(const bw_affine *form, const bw_stmt *atom) {
    for (int i = 0; i < form->count; i++) {
        if (form->terms[i].atom == atom) return form->terms[i].factor;
    }
    return 0;
}

static range range_of_form(const bw_affine *form) {
    range sum = {form->constant, form->constant};
    for (int i = 0; i < form->count; i++) {
        const bw_summand term = form->terms[i];
        const range part = range_of_product(range_of(term.atom), (range){term.factor, term.factor});
        sum = (range){sum.low + part.low, sum.high + part.high};
    }
    return sum;
}

/* An atom's bounds name only atoms that come before it in this order. */
static bool comes_after(const bw_stmt *a, const bw_stmt *b) {
    return a->block->depth != b->block->depth ? a->block->depth > b->block->depth : a->id > b->id;
}

static bw_summand latest_term(const bw_affine *form) {
    bw_summand latest = form->terms[0];
    for (int i = 1; i < form->count; i++) {
        if (comes_after(form->terms[i].atom, latest.atom)) latest = form->terms[i];
    }
    return latest;
}

static bw_affine substituted(bw_affine form, bw_summand term, bw_affine value) {
    add_summand(&form, term.atom, -term.factor);
    return bw_affine_sum(form, term.factor, &value);
}

/* The end of a counter that lowers the term: its first value, or its last. */
static bw_affine counter_bound(bw_summand term) {
    bw_stmt *begin = term.atom->args[0], *end = term.atom->args[1];
    /* The outermost loop starts where the VM has left off, but as a rule that is at its first turn. */
    const bool may_resume = begin->kind == BW_STMT_INPUT && begin->low > INT64_MIN;
    if (term.factor > 0) return may_resume ? (bw_affine){.constant = begin->low} : bw_affine_of(begin);
    /* A loop that runs has not had its length raised to zero. */
    while (bw_is_map(end, BW_SCALAR_maximum) && end->args[1]->high <= begin->low)
        end = end->args[0];
    return bw_affine_shifted(bw_affine_of(end), -1);
}

static bw_affine constant_bound(bw_summand term) {
    return (bw_affine){.constant = term.factor > 0 ? term.atom->low : term.atom->high};
}

/* Whether the atom is an extreme that each of its arguments bounds, on the side that lowers the term. */
static bool is_bounded_by_either(bw_summand term) {
    return bw_is_map(term.atom, term.factor > 0 ? BW_SCALAR_maximum : BW_SCALAR_minimum);
}

/* ---- Proofs ---- */

typedef struct prover {
    const bw_fact *facts;
    int steps_left;
} prover;

static bool prove(prover *self, bw_affine form);

static bool prove_by_definition(prover *self, const bw_affine *form, bw_summand term) {
    bw_stmt *atom = term.atom;
    if (atom->kind == BW_STMT_COUNTER) return prove(self, substituted(*form, term, counter_bound(term)));
    const bool is_below_last =
        atom->kind == BW_STMT_POSITION || (bw_is_map(atom, BW_SCALAR_remainder) &&
                                           prove(self, bw_affine_shifted(bw_affine_of(atom->args[1]), -1)));
    if (is_below_last && term.factor > 0) return prove(self, substituted(*form, term, (bw_affine){0}));
    if (is_below_last)
        return prove(self, substituted(*form, term, bw_affine_shifted(bw_affine_of(atom->args[1]), -1)));
    if (!bw_is_map(atom, BW_SCALAR_maximum) && !bw_is_map(atom, BW_SCALAR_minimum)) return false;
    const bool holds_for_first = prove(self, substituted(*form, term, bw_affine_of(atom->args[0])));
    if (holds_for_first == is_bounded_by_either(term)) return holds_for_first;
    return prove(self, substituted(*form, term, bw_affine_of(atom->args[1])));
}

static bool prove_by_facts(prover *self, const bw_affine *form, bw_summand term) {
    const bw_fact *fact = self->facts;
    for (int i = 0; fact != NULL && i < NEWEST_FACTS; i++, fact = fact->next) {
        const bw_summand known = latest_term(&fact->form);
        if (known.atom != term.atom || term.factor % known.factor != 0) continue;
        const int64_t times = term.factor / known.factor;
        if (times > 0 && prove(self, bw_affine_sum(*form, -times, &fact->form))) return true;
    }
    return false;
}

/* Puts a bound in the place of one atom after another. */
static bool prove(prover *self, bw_affine form) {
    if (form.is_lost) return false;
    const range known = range_of_form(&form);
    if (known.low >= 0 || known.high < 0 || self->steps_left-- <= 0) return known.low >= 0;
    const bw_summand term = latest_term(&form);
    return prove_by_facts(self, &form, term) || prove_by_definition(self, &form, term) ||
           prove(self, substituted(form, term, constant_bound(term)));
}

bool bw_proves_nonnegative(const bw_fact *facts, const bw_affine *form) {
    return prove(&(prover){facts, PROOF_STEPS}, *form);
}

bool bw_proves_gap(const bw_fact *facts, bw_stmt *lesser, bw_stmt *greater, int64_t least_gap) {
    const bw_affine gap = bw_affine_difference(bw_affine_of(greater), bw_affine_of(lesser));
    return prove(&(prover){facts, PROOF_STEPS}, bw_affine_shifted(gap, -least_gap));
}

/* ---- Bounds over a loop ---- */

bw_affine bw_least(bw_affine form, bw_bounding how) {
    while (!form.is_lost) {
        bw_affine inner = {0};
        for (int i = 0; i < form.count; i++) {
            const bw_stmt *atom = form.terms[i].atom;
            if (atom != how.kept && bw_is_inside(atom, how.body)) inner.terms[inner.count++] = form.terms[i];
        }
        if (inner.count == 0) break;
        const bw_summand term = latest_term(&inner);
        if (term.atom->kind == BW_STMT_COUNTER)
            form = substituted(form, term, counter_bound(term));
        else if (how.is_tight)
            form.is_lost = true;
        else if (is_bounded_by_either(term))
            form = substituted(form, term, bw_affine_of(term.atom->args[0]));
        else
            form = substituted(form, term, constant_bound(term));
    }
    return form;
}

bw_affine bw_greatest(bw_affine form, bw_bounding how) {
    const bw_affine zero = {0};
    return bw_affine_difference(zero, bw_least(bw_affine_difference(zero, form), how));
}

int64_t bw_most_turns(const bw_stmt *loop) {
    if (loop->counter == NULL) return INT64_MAX;
    return (int64_t)lesser(greater((bw_wide)loop->args[1]->high - loop->args[0]->low, 0), INT64_MAX);
}
