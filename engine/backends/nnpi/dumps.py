"""The files and log lines that show a compiled network."""

import json
import logging

from glowcfg.engine.backends.nnpi.custom_kernels import IaLibrary, dsp_listing
from glowcfg.engine.backends.nnpi.network import DeviceNetwork
from glowcfg.engine.backends.nnpi.options import NnpiOptions
from glowcfg.engine.flags import flag_key
from glowcfg.engine.journal import Journal, file_stem
from glowcfg.phrases import printable

_DUMP_COMPILER_DATA = flag_key("nnpi.dump_compiler_data")
_DUMP_CUSTOM_KERNEL_FILES = flag_key("nnpi.dump_custom_kernel_files")

_logger = logging.getLogger("glowcfg.nnpi")
_LAYERS_LEVEL, _SUMMARY_LEVEL = 1, 2


def log(network: DeviceNetwork, options: NnpiOptions) -> None:
    level = options["NNPI_CompilationLogLevel"]
    if level <= _LAYERS_LEVEL:
        for layer in network.layers:
            what = f"{layer.type} {layer.operation}".rstrip()
            inputs, outputs = ", ".join(layer.inputs), ", ".join(layer.outputs)
            _logger.info(printable(f"{layer.name}: {what}({inputs}) -> {outputs}"))
    if level <= _SUMMARY_LEVEL:
        _logger.info(
            printable(f"{network.name}: {len(network.layers)} layers, {len(network.tensors)} tensors")
        )
        options.acted("NNPI_CompilationLogLevel", "logged the compiled network")


def write_compiled(network: DeviceNetwork, options: NnpiOptions, *, by_flag: bool) -> None:
    """`by_flag` is `nnpi.dump_compiler_data`, which overrides the option's file name."""
    journal, stem = options.journal, "icet_file" if by_flag else options["NNPI_CompiledFile"]
    if not stem:
        return
    with journal.writing(f"{stem}_{file_stem(network.name)}") as stream:
        stream.write(f"{json.dumps(network.to_json(), indent=1)}\n".encode())
    if by_flag:
        journal.acted(_DUMP_COMPILER_DATA, "wrote each partition's compiled network")
    else:
        options.acted("NNPI_CompiledFile", "wrote each partition's compiled network")


def write_custom_kernels(network: DeviceNetwork, library: IaLibrary | None, journal: Journal) -> None:
    stem, files = file_stem(network.name), {}
    listings = dict.fromkeys(
        dsp_listing(layer.operation, [network.tensors[name].type for name in layer.inputs])
        for layer in network.layers
        if layer.type == "custom_dsp"
    )
    if listings:
        files[f"custom_dsp_kernels_{stem}.txt"] = "".join(listings).encode()
    if library and network.extension_paths:
        files[f"custom_ia_kernels_{stem}.so"] = library.image
    for name, content in files.items():
        with journal.writing(name) as stream:
            stream.write(content)
        journal.acted(_DUMP_CUSTOM_KERNEL_FILES, "wrote the custom kernels of each partition")
