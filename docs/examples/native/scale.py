from cffi import FFI

import glowcfg

FACTOR = glowcfg.define("factor", 2.0, "What to multiply by.")
UNIT = glowcfg.define("unit", "m", "The unit of the result.")


@glowcfg.main()
def main(settings: glowcfg.Config) -> None:
    ffi = FFI()
    ffi.cdef("double scale(double); const char *unit(void);")
    library = glowcfg.load_library(ffi, "libscale.so")
    print(library.scale(10), ffi.string(library.unit()))
    glowcfg.set_flags({"factor": 0.5, "unit": "km"})
    print(library.scale(10), ffi.string(library.unit()))


if __name__ == "__main__":
    main()
