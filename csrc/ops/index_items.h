/* The attributes of the ops that take the items of a basic index. docs/internals/ops.md gives their meaning.
 */
#ifndef BW_OPS_INDEX_ITEMS_H
#define BW_OPS_INDEX_ITEMS_H

enum {
    BW_ITEM_INTEGER = 0,
    BW_ITEM_NEW_AXIS = 1,
    BW_ITEM_WHOLE_AXIS = 2,
    BW_ITEM_SLICE = 8, /* plus the bits below */
    BW_SLICE_START = 1,
    BW_SLICE_STOP = 2,
    BW_SLICE_STEP = 4,
};

#endif
