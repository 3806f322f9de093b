"""The first CLASSES symbols, as the leaves of a binary tree that is numbered as a heap.

The forks are in two halves: the upper picks a group of classes, and the lower one of the group.
"""

from streamctx.kernels.codes import FIRST_CODE

HALF_BITS = 4
CLASS_BITS = 2 * HALF_BITS
CLASSES = 1 << CLASS_BITS
END_OF_CLASSES = FIRST_CODE + CLASSES  # as a code
TO_LEAF = CLASSES - FIRST_CODE  # from a code
