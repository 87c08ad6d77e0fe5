"""How checks, bisections, profiles and comparisons are drawn."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from math import copysign

from rich.console import Console
from rich.table import Table
from rich.text import Text

from glowcfg.cli.output import table, text
from glowcfg.engine.diagnosis.choices import Shares
from glowcfg.engine.precision.fp16 import FLOAT16_MAX
from glowcfg.engine.tools.accuracy import OutputError
from glowcfg.engine.tools.bisection import Bisection
from glowcfg.engine.tools.checker import Check
from glowcfg.engine.tools.comparison import ConfigComparison, Explanation, Side
from glowcfg.engine.tools.exporter import Export
from glowcfg.engine.tools.fixes.ranking import Harm
from glowcfg.engine.tools.step_profile import ProfiledStep, StepProfile
from glowcfg.engine.tools.typed_settings import shell_line
from glowcfg.phrases import counted, size

_GOOD, _BAD = "bold green", "bold red"
_LEAST_ROOM = 20
_LISTED = 10


def _to_type(out: Console, line: str) -> None:
    """Never wrapped, so that it can be copied."""
    out.print(text(f"  {line}", "bold cyan"), soft_wrap=True)


def _indented(out: Console, words: str) -> None:
    for paragraph in words.splitlines():
        for line in textwrap.wrap(paragraph, out.width - 2, break_long_words=False, break_on_hyphens=False):
            out.print(text(f"  {line}"), soft_wrap=True)


def draw_check(out: Console, check: Check) -> None:
    out.print(_errors(check.outputs), "")
    out.print(Text.assemble(("PASS", _GOOD) if check.ok else ("FAIL", _BAD), text(f": {check.verdict}.")))
    for name, error in check.outputs.items():
        if error.not_finite:
            _indented(out, f"'{name}' has {error.not_finite:,} wrong NaN or infinite values.")
    if check.ok:
        _draw_pass(out, check)
        return
    if check.batches > 1:
        _indented(out, f"The first that fails is {check.failing_batches[0]}.")
    if (mask := check.suggested_mask) is not None:
        _indented(out, f"It fails only where {mask} is 0. If that is padding, leave it out with:")
        _to_type(out, shell_line(["--mask", mask]))
    out.print()
    if check.first_bad_node is not None:
        node, how = text(check.first_bad_node, "bold"), text(check.cause, _BAD)
        line = Text.assemble("First bad node: ", node, text(f" ({check.operator}): "), how)
        out.print(line, soft_wrap=True)
    _indented(out, check.detail or "")
    if check.ranking:
        _draw_ranking(out, check.ranking)
    _draw_fix(out, check)


def _errors(outputs: Mapping[str, OutputError]) -> Table:
    figures = "Absolute", "Relative", "Cosine similarity"
    drawn = table("Output", *figures, right=figures)
    for name, error in outputs.items():
        drawn.add_row(text(name, "bold"), *error.figures, style="" if error.ok else "red")
    return drawn


def _draw_pass(out: Console, check: Check) -> None:
    if check.narrow:
        _indented(out, _cost(check.narrow))
    for node, value in check.clipped_constants[:_LISTED]:
        _indented(out, f"The constant {value:.3g} of {node} was cut to {copysign(FLOAT16_MAX, value):g}.")
    if more := len(check.clipped_constants[_LISTED:]):
        _indented(out, f"So were {more} more, which --format json lists.")


def _draw_ranking(out: Console, ranking: Sequence[Harm]) -> None:
    drawn = table("Harm", "Node", right=("Harm",))
    for (first, *others), harm in ranking[:_LISTED]:
        name = _ending(text(first, "bold"), out.width - 16)
        drawn.add_row(f"{harm:.2g}", Text.assemble(name, (f" +{len(others)}" if others else "", "dim")))
    if rest := ranking[_LISTED:]:
        drawn.add_row(
            f"{rest[0].harm:.2g}", f"or less: {sum(len(each.nodes) for each in rest)} more", style="dim"
        )
    out.print(
        "",
        drawn,
        "Harm is the error with only that node narrow, as a multiple of the error allowed.",
        sep="\n",
    )


def _draw_fix(out: Console, check: Check) -> None:
    if check.needs_float:
        out.print(f"\nNothing short of float32 passes: it fails while any node is in {check.precision}.")
    if not check.fix:
        if check.first_bad_node is not None and not check.needs_float:
            out.print("\nNo setting that was tried mends it.")
        return
    out.print("\nWith the fix below:", _errors(check.fix_errors), sep="\n")
    if check.fix_narrow:
        out.print(_cost(check.fix_narrow))
    if check.was_cut_short:
        out.print("The search ran out of time, so a smaller fix may exist.")
    out.print("\nTried, and it passes with:")
    _to_type(out, shell_line(check.fix))


def _cost(narrow: Shares) -> str:
    if not (shares := _shares(narrow)):
        return "The model has no products or weights to make narrow."
    return f"Narrow: {shares}. The weights take {size(narrow.weight_bytes)}."


def draw_export(out: Console, export: Export) -> None:
    files = " and ".join(map(str, export.files))
    out.print(text(f"Wrote {files}: {size(export.bytes)}, in opset {export.opset}."), soft_wrap=True)
    if not export.settings:
        out.print("No precision setting was given, so it computes as the model does.")
    elif shares := _shares(export.narrow):
        out.print(f"Narrow: {shares}.")


def _shares(shares: Shares) -> str:
    parts = {"of the products' arithmetic": shares.arithmetic, "of the weights' bytes": shares.weights}
    return " and ".join(f"{share:.1%} {what}" for what, share in parts.items() if share is not None)


def draw_bisection(out: Console, found: Bisection, command: str | None) -> None:
    if found.fault is None or command is None:
        out.print(Text.assemble(("Nothing fails", _GOOD), ": the model compiles, and passes check."))
        return
    kinds = [("setting", each) for each in found.settings] + [("pass", each) for each in found.passes]
    if kinds:
        heading = "The culprit" if len(kinds) == 1 else f"These {len(kinds)} fail only together"
        out.print(f"{heading}, after {counted(found.compiles, 'compile')}:")
    else:
        out.print("No setting or pass is at fault: it fails with none of them.")
    for kind, name in kinds:
        out.print(Text.assemble((f"  {kind:9}", "dim"), text(name, _BAD)), soft_wrap=True)
    out.print("\nThe fault:")
    _indented(out, found.fault)
    out.print("\nTo see it:")
    _to_type(out, command)


def draw_profile(out: Console, profile: StepProfile, top: int) -> None:
    headings = "Kernel", "ms", "Share", "GFLOP/s", "Bytes"
    drawn = table("Node", *headings, right=headings[1:])
    steps = sorted(profile.steps, key=lambda step: -step.ms)
    shown, rest = (steps[:top], steps[top:]) if top else (steps, [])
    rows = [_cells(step) for step in shown]
    others = "", f"{sum(step.ms for step in rest):.3f}", f"{sum(step.share for step in rest):.1%}", "", ""
    room = out.width - sum(max(map(len, column)) + 2 for column in zip(headings, others, *rows, strict=True))
    for step, cells in zip(shown, rows, strict=True):
        chief, *fused = step.nodes
        more = f" +{len(fused)}" if fused else ""
        drawn.add_row(Text.assemble(_ending(text(chief, "bold"), room - len(more)), (more, "dim")), *cells)
    if rest:
        drawn.add_row(f"{len(rest)} more (--top 0)", *others, style="dim")
    out.print(drawn, "")
    out.print(
        f"{profile.total_ms:.3f} ms in {counted(len(steps), 'step')}: the medians of {profile.runs:,} runs."
    )


def _cells(step: ProfiledStep) -> tuple[str, ...]:
    gflops = "" if step.gflops is None else f"{step.gflops:.1f}"
    return step.kernel, f"{step.ms:.3f}", f"{step.share:.1%}", gflops, size(step.bytes)


def _ending(name: Text, room: int) -> Text:
    """Long names tend to start alike, so it is the start that is cut."""
    room = max(room, _LEAST_ROOM)
    return name if len(name) <= room else text(f"..{name.plain[2 - room :]}", "bold")


def draw_explanation(out: Console, result: Explanation) -> None:
    out.print("", Text.assemble(text(result.settings[1], "bold"), text(f" {result.effect}.")), sep="\n")
    draw_comparison(out, result, *(each.partition("=")[2] or "''" for each in result.settings))


def draw_comparison(out: Console, result: ConfigComparison, first: str, second: str) -> None:
    drawn = table("")
    drawn.show_header = True
    for name in first, second:
        drawn.add_column(text(name), justify="right", overflow="fold")
    sides = result.a, result.b
    for label, *cells in _rows(*sides):
        shown = ["-" if side.refusal else cell for side, cell in zip(sides, cells, strict=True)]
        drawn.add_row(text(label), *map(text, shown), style="dim" if shown[0] == shown[1] else "")
    out.print("", drawn, "")
    for name, side in (first, result.a), (second, result.b):
        if side.refusal:
            out.print(text(f"{name} is refused:", _BAD))
            _indented(out, side.refusal)
    if result.identical:
        out.print("The outputs are bit-identical.")
    elif result.outputs:
        largest = max(each.absolute for each in result.outputs.values())
        out.print(f"The outputs differ by up to {largest:.3g}. Errors are relative, against float32.")


def _rows(a: Side, b: Side) -> Iterator[tuple[str, ...]]:
    yield "Nodes", *(f"{sum(side.nodes.values()):,}" for side in (a, b))
    for kind in sorted({*a.nodes, *b.nodes}):
        if a.nodes.get(kind) != b.nodes.get(kind) and not (a.refusal or b.refusal):
            yield f"  {kind}", *(f"{side.nodes.get(kind, 0):,}" for side in (a, b))
    yield "Partitions", *(str(len(side.partitions)) for side in (a, b))
    yield "Devices", *map(_devices, (a, b))
    yield "Memory", *(size(side.bytes) for side in (a, b))
    for name in a.errors or b.errors:
        yield (
            f"Error of {name}",
            *(f"{side.errors[name].relative:.2g}" if side.errors else "" for side in (a, b)),
        )


def _devices(side: Side) -> str:
    used = {device: each["backend"] for each in side.partitions for device in each["devices"]}
    kinds = list(used.values())
    return ", ".join(f"{kinds.count(kind)} {kind}" for kind in dict.fromkeys(kinds))
