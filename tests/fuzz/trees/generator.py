"""Random Hydra config trees and overrides. Few names are used, so that files and overrides often collide."""

import json

GROUPS = ["db", "model", "model/optim", "server", "server/db", "exp"]
OPTIONS = ["a", "b", "c"]
KEYS = ["x", "y", "z", "db", "model", "optim"]
PACKAGES = ["_global_", "_here_", "x", "y.z", "db", "_global_.model"]
YAML_SCALARS = [
    "1",
    "-2",
    "010",
    "0x1f",
    "1.10",
    "1e-3",
    "1_000",
    "1:30",
    "yes",
    "Off",
    "true",
    "text",
    "'7'",
]
YAML_SCALARS += ["null", "~", "''", "two words", "2024-01-02", ".inf", '"a\\nb"']
WORDS = [
    "1",
    "010",
    "1.10",
    "1e3",
    "1_0",
    "True",
    "yes",
    "null",
    "w",
    "'3'",
    "a b",
    "a/b.c",
    "",
    "a\\,b",
    "-inf",
]
WORDS += ["???", "str(1)", "'a=b'"]


def dotted_key(rng):
    steps = [rng.choice(KEYS) for _ in range(rng.choice([1, 1, 2, 2, 3]))]
    return ".".join([*steps, "0"] if rng.random() < 0.05 else steps)


def interpolation(rng):
    key = rng.choice(["", "", "", ".", ".."]) + dotted_key(rng)
    return rng.choice(
        [
            f"${{{key}}}",
            f"${{{key}}}",
            f"at_${{{key}}}",
            f"${{oc.select:{key},1.10}}",
            f"${{oc.select:{key},${{oc.env:TREE_VARIABLE}}}}",
            "${oc.env:TREE_ABSENT,1.10}",
            "${oc.decode:${oc.env:TREE_VARIABLE}}",
            "\\${kept}",
        ]
    )


def yaml_value(rng, depth):
    draw = rng.random()
    if draw < 0.25 and depth < 3:
        return yaml_mapping(rng, depth + 1)
    if draw < 0.35 and depth < 3:
        return f"[{', '.join(yaml_value(rng, depth + 1) for _ in range(rng.randrange(3)))}]"
    if draw < 0.43:
        return json.dumps(interpolation(rng))
    return "'???'" if draw < 0.48 else rng.choice(YAML_SCALARS)


def yaml_mapping(rng, depth):
    return (
        "{"
        + ", ".join(f"{key}: {yaml_value(rng, depth)}" for key in rng.sample(KEYS, rng.randrange(4)))
        + "}"
    )


def defaults_list(rng, folder, listed):
    """Entries lead only to later groups, so that no lists form a cycle."""
    later = GROUPS[GROUPS.index(folder) + 1 :] if folder else GROUPS
    entries = []
    for group in rng.sample(later, min(len(later), rng.randrange(2 if folder else 5))):
        is_below = group.startswith(f"{folder}/") or not folder
        name = group.removeprefix(f"{folder}/") if is_below else f"/{group}"
        name += f"@{rng.choice(PACKAGES)}" if rng.random() < 0.25 else ""
        option = rng.choices([rng.choice(OPTIONS), "null", "[a, b]", "absent", "'${db}'"], [30, 3, 2, 1, 1])[
            0
        ]
        if rng.random() < 0.1 and "@" not in name:
            entries.append(f"{name}/{rng.choice(OPTIONS)}")
        else:
            entries.append(
                f"{'optional ' if option == 'absent' or rng.random() < 0.1 else ''}{name}: {option}"
            )
            listed += [name] if not folder else []
    if folder and rng.random() < 0.2:
        entries.append("base")
    if rng.random() < 0.7:
        entries.insert(rng.randrange(len(entries) + 1), "_self_")
    if folder == "exp" and listed:
        entries += [
            f"override /{name}: {rng.choice(OPTIONS)}" for name in rng.sample(listed, 1) if "exp" not in name
        ]
    return entries


def config_file(rng, folder, listed, *, has_defaults=True):
    lines = []
    if folder == "exp" or (folder and rng.random() < 0.2):
        lines.append(f"# @package {'_global_' if folder == 'exp' else rng.choice(['_global_', 'x', 'y.z'])}")
    if has_defaults and (entries := defaults_list(rng, folder, listed)):
        lines += ["defaults:", *(f"  - {entry}" for entry in entries)]
    lines += [f"{key}: {yaml_value(rng, 0)}" for key in rng.sample(KEYS, rng.randrange(5))]
    return "".join(f"{line}\n" for line in lines)


def random_tree(rng):
    """The text of each file by its path, and the groups that the primary config lists."""
    listed = []
    files = {"config.yaml": config_file(rng, "", listed)}
    for group in GROUPS:
        files[f"{group}/base.yaml"] = config_file(rng, group, listed, has_defaults=False)
        files |= {f"{group}/{option}.yaml": config_file(rng, group, listed) for option in OPTIONS}
    return files, listed


def override_value(rng, depth=0):
    draw = rng.random()
    if draw < 0.15 and depth < 2:
        members = (
            f"{key}:{override_value(rng, depth + 1) or 0}" for key in rng.sample(KEYS, rng.randrange(3))
        )
        return "{" + ",".join(members) + "}"
    if draw < 0.25 and depth < 2:
        return f"[{','.join(override_value(rng, depth + 1) or '0' for _ in range(rng.randrange(3)))}]"
    return f"${{{dotted_key(rng)}}}" if draw < 0.3 else rng.choice(WORDS)


def random_overrides(rng, listed, keys):
    """`keys` are those that the tree has without overrides."""
    overrides = []
    for _ in range(rng.choice([0, 1, 1, 2, 3])):
        group, key = rng.choice(listed or GROUPS), rng.choice(keys or KEYS)
        overrides.append(
            rng.choice(
                [
                    f"{group}={rng.choice([*OPTIONS, '[b,c]'])}",
                    f"+{rng.choice(GROUPS)}{rng.choice(['', '', '@y'])}={rng.choice(OPTIONS)}",
                    f"~{group}{rng.choice(['', '', '=a'])}",
                    f"{key}={override_value(rng)}",
                    f"{key}={override_value(rng)}",
                    f"+{rng.choice([key, dotted_key(rng)])}={override_value(rng)}",
                    f"++{rng.choice([key, f'{key}.x', dotted_key(rng)])}={override_value(rng)}",
                    f"~{key}{rng.choice(['', '', '', '=1'])}",
                ]
            )
        )
    return overrides
