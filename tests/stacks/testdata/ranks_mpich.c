/* The same program under another name, to be built against MPICH. */
#include "ranks.c"
