#include "flags.h"

double scale(double length) { return length * FLAGS_factor; }
const char *unit(void) { return FLAGS_unit; }
