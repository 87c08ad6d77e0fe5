"""The files that flags ask for while a function is compiled."""

import zipfile

from glowcfg.engine import ir, onnx
from glowcfg.engine.journal import Journal, file_stem
from glowcfg.flags.glow import GlowConfig


def dump_loaded(function: ir.Function, config: GlowConfig, journal: Journal) -> None:
    stem = file_stem(function.name)
    if config.debug.dump_initial_loaded_graph:
        _write_dot(function, f"initial_graph__{stem}.dot", journal, "debug.dump_initial_loaded_graph")
    if config.onnxifi.save_model:
        custom_ops = config.generic.use_custom_ops_for_export
        with (
            journal.writing(f"{stem}.zip") as stream,
            zipfile.ZipFile(stream, "w") as archive,
            archive.open("model.onnx", "w", force_zip64=True) as member,
        ):
            onnx.write_model(function, member, custom_ops=custom_ops)
        journal.acted("onnxifi.save_model", f"wrote {stem}.zip")
        operators = "Glow's custom" if custom_ops else "standard"
        journal.acted("generic.use_custom_ops_for_export", f"saved the model with {operators} operators")


def dump_final(function: ir.Function, tag: str, config: GlowConfig, journal: Journal) -> None:
    """`tag` is the backend's name, or dbg_err after a failure."""
    if config.debug.dump_graph:
        name = f"{config.debug.dump_graph_path}final_graph_{tag}_{file_stem(function.name)}.dot"
        _write_dot(function, name, journal, "debug.dump_graph", "debug.dump_graph_path")


def _write_dot(function: ir.Function, name: str, journal: Journal, *flags: str) -> None:
    with journal.writing(name) as stream:
        stream.write(ir.to_dot(function).encode())
    for key in flags:
        journal.acted(key, f"wrote {name}")
