"""Two small training programs that go wrong in the same ways: one on glowcfg, and one on Hydra alone."""

from pathlib import Path

WORK = """
import os, signal, time

def work(config):
    with open(os.environ["RUNS"], "a") as runs:
        print(os.getpid(), file=runs)
    if config.act == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    if config.act == "hang":
        time.sleep(100)
    if config.act == "edit":
        with open(__file__, "a") as code:
            code.write("# edited\\n")
    if config.act == "status":
        return 3
    if config.model.width > 100:
        raise MemoryError(f"{config.model.width} is too wide")
    if config.half and config.model.depth > 4:
        raise FloatingPointError("the loss is NaN")
    loss = (config.lr - 0.3) ** 2 + config.model.depth
    print("loss", loss)
    return loss if config.act == "bare" else {"loss": loss, "val": {"accuracy": config.model.width / 100}}
"""
DECLARED = """
from typing import Any
import glowcfg
from work import work

class Model(glowcfg.Group):
    width: int = 8
    depth: int = 2

class Settings(glowcfg.Config, conf="conf"):
    lr: float = 0.1
    half: bool = False
    act: str = ""
    seed: int = 0
    dead: int = 0
    token: str = glowcfg.flag("", "A secret.", secret=True)
    pin: int = glowcfg.flag(0, "Another.", secret=True)
    extra: Any = glowcfg.flag({}, "Anything.")
    model: Model

@glowcfg.main(Settings)
def main(config, *words):
    return work(config)

if __name__ == "__main__":
    main()
"""
HYDRA = """
import hydra
from work import work

@hydra.main(version_base="1.3", config_path="conf", config_name="config")
def main(config):
    result = work(config)
    if result == 3:
        raise SystemExit(3)
    return result

if __name__ == "__main__":
    main()
"""
HYDRA_CONFIG = """defaults:
  - model: small
  - _self_
lr: 0.1
half: false
act: ""
seed: 0
dead: 0
extra: {}
"""


def write_program(kind):
    """Writes train.py, and gives the word that chooses the file `conf/preset/big.yaml`."""
    files = {
        "work.py": WORK,
        "train.py": HYDRA if kind == "hydra" else DECLARED,
        "conf/model/small.yaml": "width: 8\ndepth: 2\n",
        "conf/model/deep.yaml": "width: 16\ndepth: 9\n",
        "conf/experiment/big.yaml" if kind == "hydra" else "conf/preset/big.yaml": (
            "# @package _global_\nlr: 0.2\nseed: 4\nmodel:\n  depth: 3\n  width: 512\n"
        ),
        **({"conf/config.yaml": HYDRA_CONFIG} if kind == "hydra" else {}),
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    return "+experiment=big" if kind == "hydra" else "preset=big"
