from tests.engine.runtime.support import in_an_empty_folder

__all__ = ["in_an_empty_folder"]
