"""`glowcfg devices`, and the drawing of devices that `compile` shows."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from glowcfg.cli.command import Command, Invocation
from glowcfg.cli.output import show, table, text
from glowcfg.engine.flags import GlowConfig
from glowcfg.phrases import size

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

_BAR_WIDTH = 10


def _devices(call: Invocation[GlowConfig]) -> None:
    from glowcfg.engine.runtime import Machine  # late, since most commands need no engine

    slots = Machine(call.config).inventory()
    show(call.wants_json, slots, lambda console: _draw_slots(console, slots))


def _draw_slots(out: "Console", slots: Sequence[Mapping[str, Any]]) -> None:
    drawn = table(
        "#", "Name", "Backend", "State", "Memory", "Threads", "Parameters", right=("#", "Memory", "Threads")
    )
    for each in slots:
        figures = (size(each["memory"]), str(each["threads"])) if each["state"] != "absent" else ("", "")
        parameters = " ".join(f"{key}={value}" for key, value in each["parameters"].items())
        cells = (
            str(each["id"]),
            text(each["name"], "bold"),
            each["backend"],
            each["state"],
            *figures,
            text(parameters),
        )
        drawn.add_row(*cells, style="" if each["state"] == "ready" else "dim")
    out.print(drawn)


def draw_devices(out: "Console", report: Mapping[str, Any]) -> None:
    """Each device, with its partitions beneath it."""
    headings = "Device and partitions", "Nodes", "Memory", "Of", "", "Modelled ms"
    drawn = table(*headings, right=("Nodes", "Memory", "Of", "Modelled ms"))
    for device in report["devices"]:
        held = [each for each in report["partitions"] if device["id"] in each["devices"]]
        used = sum(each["bytes"] for each in held)
        name = text(f"{device['id']} {device['backend']} {device['name']}", "bold" if held else "dim")
        time = f"{device['modelled_ms']:.3g}" if held else "idle"
        drawn.add_row(name, "", size(used), size(device["memory"]), _bar(used, device["memory"], out), time)
        for each in held:
            cells = (
                f"{sum(each['nodes'].values()):,}",
                size(each["bytes"]),
                "",
                "",
                f"{each['modelled_ms']:.3g}",
            )
            drawn.add_row(text(f"  {each['name']}"), *cells)
    out.print(drawn)
    copies = [
        f"{each['count']:,} {way.replace('_', ' ')} ({size(each['bytes'])})"
        for way, each in report["copies"].items()
        if each["count"]
    ]
    if report["scheme"] not in (None, "whole"):
        out.print(text("Scheme:", "bold"), text(report["scheme"]))
    if copies:
        out.print(text("Copies in each run:", "bold"), text(", ".join(copies)))


def _bar(used: int, memory: int, out: "Console") -> "Text":
    filled = -(-_BAR_WIDTH * used // max(memory, 1))
    full, empty = "#." if out.options.ascii_only else "█░"
    return text(full * filled, "cyan") + text(empty * (_BAR_WIDTH - filled), "dim")


COMMANDS = [Command("devices", "Start the emulated devices, and show them.", _devices)]
