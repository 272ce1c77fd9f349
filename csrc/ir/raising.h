/* For a node that repeats what has already run well, and so cannot fail where it stands. */
#ifndef BW_IR_RAISING_H
#define BW_IR_RAISING_H

#include "core/error.h"

/* In the place of its statuses: it is removed if unused, but still never moved to where it might fail. */
#define BW_RAISES_IF_MOVED BW_STATUS_BIT(BW_OK)

#endif
