from tests.composition.support import fresh_process, in_empty_folder

__all__ = ["fresh_process", "in_empty_folder"]
