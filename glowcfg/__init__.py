"""A configuration and flags framework with a neural-network compiler behind it."""

from pkgutil import extend_path

# Lets a checkout find the compiled module of a regular install.
__path__ = extend_path(__path__, __name__)

from glowcfg.errors import Error

__all__ = ["Error"]
