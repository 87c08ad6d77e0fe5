from pathlib import Path

import onnx

import glowcfg


def test_a_fix_goes_from_check_to_a_file_that_passes_without_settings(run):
    assert run("run", "example:overflow", "--outputs", "exact.npz").status == 0
    failed = run("check", "example:overflow", "fp16=convert", "--format=json").json
    line = "export", "example:overflow", "fp16=convert", *failed["fix"], "--output", "out/half.onnx"
    found = run(*line, "--format=json").json
    assert found["files"] == ["out/half.onnx"] and found["bytes"] == Path("out/half.onnx").stat().st_size
    assert found["narrow"] == failed["fix_narrow"]
    assert run("check", "out/half.onnx", "--expect", "exact.npz", "--tolerance=0.005").status == 0
    assert "Wrote out/half.onnx" in run(*line).out


def test_refusals(run):
    for arguments, message in [
        ([], "--output"),
        (["--output", "."], "is a folder"),
        (["--output", "m.onnx", "cpu.matmul_precision=bf16"], "cannot express cpu.matmul_precision=bf16"),
        (["--output", "m.onnx", "cpu.threads=1", "--strict"], "cpu.threads did nothing"),
    ]:
        outcome = run("export", "example:cnn", *arguments)
        assert outcome.status == 2 and message in outcome.err
    assert not list(Path().iterdir())


def test_from_python(tmp_path):
    result = glowcfg.export("example:cnn", tmp_path / "m.onnx", glowcfg.compose(["fp16=convert"]))
    assert result.settings == ["fp16.convert_to_fp16=true"] and onnx.load(result.files[0]).graph.name == "cnn"
