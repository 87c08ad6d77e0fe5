"""The fixes that `check` finds: how small they are, what they cost, and how they are spelt."""

import fnmatch
import random
import subprocess

import numpy as np
import pytest

import glowcfg
from glowcfg.engine.tools import checker
from glowcfg.engine.tools.fixes.globs import abbreviate
from glowcfg.engine.tools.fixes.ranking import rank
from glowcfg.engine.tools.typed_settings import shell_line
from tests.effects.table import mlp, model, normal
from tests.workflows.models import MASKED, floats, masked, renamed, rms


def check(made, *settings, **options):
    return glowcfg.check(made, glowcfg.compose(settings), **options)


def kept(result):
    [(_, words)] = glowcfg.compose(result.fix).changed().items()
    return list(words)


def blocks(gains):
    """Each block scales by its gain, normalises and multiplies. A gain of 1000 makes its squares overflow."""
    body, weights = "", {}
    for n, gain in enumerate(gains):
        weights |= {f"g{n}": np.float32(gain), f"w{n}": normal(32, 32, seed=n) / 6}
        body += f"""
            ["/block.{n}/Mul"] u{n} = Mul (x{n}, g{n})   ["/block.{n}/norm/Mul"] s{n} = Mul (u{n}, u{n})
            ["/block.{n}/norm/ReduceMean"] m{n} = ReduceMean (s{n})
            ["/block.{n}/norm/Sqrt"] r{n} = Sqrt (m{n})
            ["/block.{n}/Div"] d{n} = Div (u{n}, r{n})
            ["/block.{n}/MatMul"] x{n + 1} = MatMul (d{n}, w{n})"""
    return model(f"m (float[2, 32] x0) => (float[2, 32] x{len(gains)}) {{ {body} }}", **weights)


def test_a_fix_keeps_only_what_overflows_in_few_words_of_which_none_is_spare():
    made, inputs = blocks([1, 1000, 1, 1, 1, 1000, 1, 1]), {"x0": normal(2, 32)}
    result = check(made, "fp16=convert", inputs=inputs)
    words, names = kept(result), [node.name for node in made.graph.node]
    matched = {name for word in words for name in fnmatch.filter(names, word)}
    assert matched == {f"/block.{n}/norm/{op}" for n in (1, 5) for op in ("Mul", "ReduceMean", "Sqrt")}
    assert len(words) <= 3 and result.fix_narrow[:2] == (1, 1)
    assert result.fix_errors == check(made, "fp16=convert", *result.fix, inputs=inputs).outputs
    for word in words:
        config = glowcfg.GlowConfig(
            {"fp16.convert_to_fp16": True, "fp16.keep_fp32": [each for each in words if each != word]}
        )
        assert not glowcfg.check(made, config, inputs=inputs).ok


def test_values_near_the_limit_are_kept_as_a_margin_unless_their_overflow_is_harmless():
    text = """m (float[2] x, float[2] z) => (float[2] y, float[2] v, float[2] t) {
        s = Mul (x, x)   y = Sqrt (s)   near = Mul (z, z)   v = Sqrt (near)   harmless = Mul (z, gain)
        t = Tanh (harmless)
    }"""
    made = model(text, gain=np.float32(200))
    result = check(made, "fp16=convert", inputs={"x": floats(300, 1), "z": floats(240, 1)})
    assert kept(result) == ["s", "y", "near", "v"]
    assert check(made, "fp16=convert", *result.fix, inputs={"x": floats(400, 1), "z": floats(400, 1)}).ok


def test_a_fix_covers_an_overflow_that_only_a_later_batch_has():
    text = (
        "m (float[1] x, float[1] z) => (float[1] y) { s = Mul (x, x) r = Sqrt (s) q = Mul (z, z) t = Sqrt (q)"
    )
    batches = [{"x": floats(300), "z": floats(1)}, {"x": floats(1), "z": floats(300)}]
    result = check(model(text + " y = Add (r, t) }"), "fp16=convert", inputs=batches)
    assert kept(result) == ["s", "r", "q", "t"]


def with_outlier():
    """The third product's first column is huge and unused, so one range for its result loses the others."""
    weights = {f"w{n}": np.linalg.qr(normal(32, 32, seed=n))[0] for n in range(4)}
    weights["w2"][:, 0] *= 300
    weights["w3"][0] = 0
    body = " ".join(f"p{n} = MatMul (t{n}, w{n})  t{n + 1} = Tanh (p{n})" for n in range(4))
    return model(f"m (float[16, 32] t0) => (float[16, 32] t4) {{ {body} }}", **weights)


@pytest.fixture
def profiled(tmp_path):
    def settings(made, inputs):
        return f"quantization.load_profile={glowcfg.calibrate(made, [inputs], tmp_path / 'profile.yaml')}"

    return settings


def test_nodes_are_ranked_by_harm_and_the_fewest_are_kept(profiled):
    made, inputs = with_outlier(), {"t0": normal(16, 32)}
    result = check(made, profiled(made, inputs), inputs=inputs)
    assert result.fix == ["quantization.keep_float=p2"] and not result.needs_float
    (worst, harm), *others = result.ranking
    assert (
        list(worst) == ["p2"]
        and harm > 1
        and len(others) == 3
        and all(0 < each.harm < 0.2 for each in others)
    )
    assert result.fix_narrow.arithmetic == result.fix_narrow.weights == 0.75
    assert result.fix_narrow.weight_bytes == pytest.approx(3 * 1024 + 4096, rel=0.1)


def test_if_nothing_short_of_float_passes_it_says_so_and_offers_no_fix(profiled):
    inputs = {"x": normal(4, 64)}
    for setting in profiled(mlp(), inputs), "fp16=convert":
        result = check(mlp(), setting, inputs=inputs, tolerance=1e-5)
        assert (result.ok, result.needs_float, result.fix) == (False, True, ())


def test_a_pass_with_nothing_quantized_is_not_one_for_int8(profiled):
    inputs = {"x": normal(4, 64)}
    with pytest.warns(glowcfg.SettingsWarning, match="load_profile did nothing"):
        result = check(mlp(), profiled(mlp(), inputs), "quantization.keep_float=MatMul", inputs=inputs)
    assert (result.ok, result.precision, result.tolerance, result.narrow.arithmetic) == (
        True,
        "float32",
        1e-4,
        0,
    )


def test_of_more_bits_and_kept_nodes_the_smaller_is_offered():
    result = check(mlp(), "quantization=weights_int4", inputs={"x": normal(4, 64)}, tolerance=0.1)
    assert result.fix == ["quantization.weights=int8"]


def test_a_search_without_time_still_gives_a_fix_that_passes(profiled, monkeypatch):
    monkeypatch.setattr(checker, "_SEARCH_SECONDS", 0)
    made, inputs = with_outlier(), {"t0": normal(16, 32)}
    result = check(made, setting := profiled(made, inputs), inputs=inputs)
    assert result.was_cut_short and check(made, setting, *result.fix, inputs=inputs).ok


def test_a_pass_under_clipping_says_which_constants_were_cut():
    result = check(masked(4), "fp16=clip", inputs=MASKED)
    assert result.ok and result.clipped_constants == [("penalty", np.finfo(np.float32).min)]
    assert not check(masked(4), "fp16=clip", "fp16.keep_fp32=penalty", inputs=MASKED).clipped_constants


def test_the_page_shows_each_range_against_the_limit():
    page = glowcfg.html_report(rms(), glowcfg.compose(["fp16=convert"]), inputs={"x": floats(300, 400)})
    chart = page.partition('id="ranges"')[2].partition("</section>")[0]
    assert "square: 1.6e+05" in chart and "root: 354" in chart and 'class="limit"' in chart


def test_names_take_globs_and_a_name_that_looks_like_one_means_itself():
    def effect(made, word):
        config = glowcfg.GlowConfig({"fp16.convert_to_fp16": True, "fp16.keep_fp32": [word]})
        return glowcfg.compile(made, config).report["effects"]["fp16.keep_fp32"]

    assert effect(mlp(), "r?") == effect(mlp(), "w[ab]") == "kept 2 nodes in float32"
    assert effect(renamed(mlp(), y="r?"), "r?") == "kept 1 node in float32"
    with pytest.raises(glowcfg.SettingsError, match=r"no node or weight of the model matches .*z\*"):
        effect(mlp(), "z*")


@pytest.mark.parametrize("seed", range(20))
def test_the_words_for_a_set_of_nodes_mean_just_those(seed):
    chance = random.Random(seed)
    forms = (
        "/h.{}/mlp/Add",
        "/h.{}/Add",
        "/h.{}/attn/out/MatMul",
        "/h.{}/out/MatMul",
        "Mul_{}",
        "/h[{}]/a*b/Mul",
    )
    operators = {
        form.format(n): form.rpartition("/")[2].partition("_")[0] for form in forms for n in range(13)
    }
    chosen = [name for name in operators if chance.random() < chance.choice([0.2, 1.5])]
    words = abbreviate(chosen, set(operators) - set(chosen), operators)
    meant = set()
    for word in words:
        by_operator = [name for name in operators if operators[name] == word]
        meant.update([word] if word in operators else by_operator + fnmatch.filter(operators, word))
    assert meant == set(chosen) and len(words) < len(chosen)


def test_among_very_many_nodes_the_worst_is_still_singled_out():
    names, asked = [str(number) for number in range(1000)], []

    def harm_of(group):
        asked.append(group)
        return 5 * ("617" in group) + len(group) / 1000

    ranking = rank(names, harm_of, seconds=600)
    assert ranking[0].nodes == ["617"] and len(asked) <= 130
    assert sorted(name for each in ranking for name in each.nodes) == sorted(names)


def test_a_fix_is_printed_so_that_a_shell_gives_it_back():
    words = ["keep=['*/layer.[0-5]/Add','b c']", "it's $HOME", "'`id`'", "a'\\", "'!!", "'\"", "plain"]
    line = shell_line(words)
    assert line.startswith(f'"{words[0]}" ')
    printed = subprocess.run(["sh", "-c", f"printf '%s\\n' {line}"], capture_output=True, text=True)
    assert printed.stdout.splitlines() == words
