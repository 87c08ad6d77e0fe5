"""Writing an edited model to a file, with a second file for its weights if it is too large for one."""

from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from onnx import TensorProto, checker, helper, shape_inference

from glowcfg.engine.onnx.checks import ONNX_ERRORS, plain_words
from glowcfg.engine.onnx.editing.editor import SMALL_BYTES, ModelEditor
from glowcfg.engine.onnx.export.names import Names
from glowcfg.engine.onnx.storage.nibbles import Nibbles
from glowcfg.errors import Error, ModelError
from glowcfg.files import replacing, will_write

#: Protobuf allows 2 GiB, of which a little is left for what frames each weight.
MAX_BYTES = 2**31 - 2**24
_ALIGNMENT = 2**16  # so that a runtime can map a weight on any system
_ALIGNED_FROM = 2**20
_FIRST_IR = 4  # in which a weight need not be an input


def save(editor: ModelEditor, path: Path, metadata: Mapping[str, str]) -> list[Path]:
    """Gives the files that were written. None is touched unless onnx accepts the model."""
    model = editor.proto
    _finish(editor, metadata)
    _check(editor)
    sizes = (
        each.type.nbytes // (2 if isinstance(each.payload, Nibbles) else 1)
        for each in editor.weights.values()
    )
    if model.ByteSize() + sum(sizes) <= MAX_BYTES:
        model.graph.initializer.extend(map(editor.tensor, editor.weights))
        with replacing(path) as stream:
            stream.write(model.SerializeToString())
        return [path]
    data = path.with_name(f"{path.name}.data")
    if data.is_symlink() or path.is_symlink():
        raise Error(
            f"{path} or {data} is a link, through which no runtime reads weights. Choose another path."
        )
    will_write(data, "the exported weights")
    with replacing(path) as stream, replacing(data) as weights:
        for name, weight in editor.weights.items():
            tensor = editor.tensor(name)
            if weight.type.nbytes > SMALL_BYTES:
                _move_out(tensor, weights, data.name)
            model.graph.initializer.append(tensor)
        stream.write(model.SerializeToString())
        stream.flush()  # a full disk must show before the old weights are replaced
    return [path, data]


def _finish(editor: ModelEditor, metadata: Mapping[str, str]) -> None:
    model, names = editor.proto, Names(())
    for node in editor.nodes:  # ONNX Runtime refuses two nodes of one name
        node.name = names.fresh(node.name or node.op_type)
    model.ir_version = max(_FIRST_IR, helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True))
    helper.set_model_props(model, {each.key: each.value for each in model.metadata_props} | dict(metadata))


def _check(editor: ModelEditor) -> None:
    model = editor.with_stand_ins()
    try:
        shape_inference.infer_shapes(model, check_type=True)
        checker.check_model(model)
    except ONNX_ERRORS as error:
        raise ModelError(
            f"onnx's checker refuses the model, so it was not written: {plain_words(error)}"
        ) from None


def _move_out(tensor: TensorProto, stream: BinaryIO, location: str) -> None:
    content = tensor.raw_data
    if len(content) >= _ALIGNED_FROM:
        stream.write(bytes(-stream.tell() % _ALIGNMENT))
    for key, value in ("location", location), ("offset", stream.tell()), ("length", len(content)):
        tensor.external_data.add(key=key, value=str(value))
    stream.write(content)
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
