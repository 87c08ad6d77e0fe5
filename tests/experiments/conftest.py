from tests.cli.support import run

__all__ = ["run"]
