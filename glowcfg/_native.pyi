"""The compiled module. `native/api.h` declares what `lib` holds."""

from typing import Any

ffi: Any
lib: Any
