"""A generated Hydra project of 600 leaves in 30 files, with a program that does next to nothing."""

from pathlib import Path

GROUPS, LEAVES = 29, 20

PROGRAM = """\
import hydra


@hydra.main(version_base="1.3", config_path="conf", config_name="config")
def main(cfg):
    print(cfg.group0.part0.key0)


if __name__ == "__main__":
    main()
"""


def write_project(folder: Path) -> None:
    """Its program is `train.py`, and its configs are in `conf`. One leaf in twenty is an interpolation."""
    (folder / "conf").mkdir(parents=True)
    (folder / "train.py").write_text(PROGRAM)
    defaults = "".join(f"  - group{number}: usual\n" for number in range(GROUPS))
    own = "".join(f"top{number}: {number}\n" for number in range(LEAVES))
    (folder / "conf/config.yaml").write_text(f"defaults:\n{defaults}  - _self_\n{own}")
    for number in range(GROUPS):
        (folder / f"conf/group{number}").mkdir()
        (folder / f"conf/group{number}/usual.yaml").write_text(_option(number))


def _option(number: int) -> str:
    values = [str(number), "0.001", "true", "some/path", "[1, 2, 3]"] * (LEAVES // 5)
    values[-1] = "${top0}"
    lines = []
    for position, value in enumerate(values):
        if position % 5 == 0:
            lines.append(f"part{position // 5}:")
        lines += [f"  # What key {position} is for.", f"  key{position}: {value}"]
    return "".join(f"{line}\n" for line in lines)
