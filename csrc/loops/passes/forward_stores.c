/* A load that waits for the store of the turn before takes longer than the arithmetic between them. */
#include "loops/passes/passes.h"

typedef struct forwarding {
    bw_nest_builder *b;
    bw_stmt *loop;
    bw_stmt *store;    /* the last to its memory in a turn */
    bw_stmt *variable; /* or NULL until a load needs it */
} forwarding;

static bool may_write(const forwarding *self, const bw_stmt *stmt) {
    return stmt->kind == BW_STMT_STORE &&
           bw_may_alias(self->b->nest, stmt->accesses->memory, self->store->accesses->memory);
}

static bool reads_last_store(const forwarding *self, const bw_stmt *load) {
    const bw_access *read = load->accesses, *written = self->store->accesses;
    if (read->memory != written->memory) return false;
    const bw_bounding one_turn = {self->loop->blocks[0], self->loop->counter, .is_tight = true};
    for (int axis = 0; axis < read->memory->rank; axis++) {
        const bw_affine index = bw_modular_affine_of(read->indices[axis]);
        const bw_affine next = bw_affine_shifted(index, bw_factor_of(&index, self->loop->counter));
        const bw_affine gap = bw_affine_difference(next, bw_modular_affine_of(written->indices[axis]));
        if (gap.is_lost || gap.count > 0 || gap.constant != 0 || bw_least(index, one_turn).is_lost)
            return false;
    }
    return true;
}

static bw_stmt *insert(forwarding *self, bw_block *block, bw_stmt *previous, bw_stmt model) {
    bw_stmt *stmt = bw_make_unlisted(self->b, model);
    stmt->speedup = 1;
    bw_stmt_insert(block, previous, stmt);
    return stmt;
}

/* The first turn still loads. */
static void forward(forwarding *self, bw_stmt *load) {
    bw_stmt *loop = self->loop, *store = self->store;
    if (self->variable == NULL) {
        self->variable = insert(self, loop->block, loop->previous,
                                (bw_stmt){.kind = BW_STMT_VARIABLE, .dtype = load->dtype});
        insert(self, store->block, store,
               (bw_stmt){BW_STMT_SET, load->dtype, BW_ARGS(self->variable, store->args[1])});
    }
    bw_stmt *is_first = insert(
        self, load->block, load->previous,
        (bw_stmt){BW_STMT_MAP, BW_BOOL, .variant = BW_SCALAR_equal, BW_ARGS(loop->counter, loop->args[0])});
    bw_stmt *branch = insert(self, load->block, is_first, (bw_stmt){BW_STMT_IF, BW_ARGS(is_first)});
    for (int side = 0; side < 2; side++) {
        branch->blocks[side] = bw_nest_alloc(self->b, 1, sizeof(bw_block));
        *branch->blocks[side] =
            (bw_block){load->block, branch, .depth = load->block->depth + 1, .is_rare = side == 0};
    }
    bw_stmt *loaded = insert(self, branch->blocks[0], NULL, *load);
    insert(self, branch->blocks[0], loaded,
           (bw_stmt){BW_STMT_SET, load->dtype, BW_ARGS(self->variable, loaded)});
    load->kind = BW_STMT_GET;
    load->args[0] = self->variable;
    load->access_count = 0;
}

static bool forward_until_a_write(void *context, bw_stmt *stmt) {
    forwarding *self = context;
    if (stmt->kind == BW_STMT_LOAD && reads_last_store(self, stmt)) forward(self, stmt);
    return !may_write(self, stmt);
}

static bool does_not_write(void *self, bw_stmt *stmt) {
    return !may_write(self, stmt);
}

static void forward_in_loop(bw_nest_builder *b, bw_stmt *loop) {
    for (bw_stmt *store = loop->blocks[0]->first; store != NULL; store = store->next) {
        if (store->kind != BW_STMT_STORE || store->dtype != store->accesses->memory->dtype) continue;
        forwarding self = {b, loop, .store = store};
        bool is_last = !bw_is_private(store->accesses->memory, loop);
        for (bw_stmt *later = store->next; is_last && later != NULL; later = later->next)
            is_last = bw_stmt_visit(later, does_not_write, &self);
        if (is_last) bw_block_visit(loop->blocks[0], forward_until_a_write, &self);
    }
}

static void forward_in_block(bw_nest_builder *b, const bw_block *block) {
    for (bw_stmt *stmt = block->first; stmt != NULL && !block->is_rare; stmt = stmt->next) {
        if (stmt->lanes > 0) continue;
        if (stmt->counter != NULL && !stmt->is_threaded && !bw_has_loops(stmt->blocks[0]))
            forward_in_loop(b, stmt);
        for (int i = 0; i < 2 && stmt->blocks[i] != NULL; i++)
            forward_in_block(b, stmt->blocks[i]);
    }
}

void bw_forward_stores(bw_nest_builder *b) {
    forward_in_block(b, &b->nest->body);
}
