"""How hard the fuzzers and stress tests try. The Makefile's long targets set it."""

import os

IS_LONG = bool(os.environ.get("GLOWCFG_LONG"))
