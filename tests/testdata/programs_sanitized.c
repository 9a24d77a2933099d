/* The same programs under a second name, for a build with AddressSanitizer. */
#include "programs.c"
