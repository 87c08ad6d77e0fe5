"""`python -m glowcfg`, and the `glowcfg` command."""

from glowcfg.engine.commands.main import main

__all__ = ["main"]

if __name__ == "__main__":
    raise SystemExit(main())
