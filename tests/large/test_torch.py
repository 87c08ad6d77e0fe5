"""torch modules, through `torch.compile` and `torch.export`, against eager torch."""

import gc
import re
import weakref

import numpy as np
import pytest

import glowcfg
from tests.conftest import ROOT

pytestmark = pytest.mark.large

torch = pytest.importorskip("torch")
nn = torch.nn


@pytest.fixture(autouse=True)
def fresh_inference():
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad():
        yield


@pytest.fixture
def networks(monkeypatch):
    """A weak reference to each network that the backend has made."""
    from glowcfg.engine import torch_backend

    made, open_network = [], torch_backend.open_network

    def noting(*arguments):
        made.append(weakref.ref(network := open_network(*arguments)))
        return network

    monkeypatch.setattr(torch_backend, "open_network", noting)
    return made


def compiled(module, **options):
    return torch.compile(module, backend="glowcfg", **options)


def assert_close(actual, expected, tolerance=1e-5):
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance * float(expected.abs().max()))


def small():
    return nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.GELU(), nn.Linear(8, 3)).eval()


def test_torch_computes_nothing():
    module, x = small(), torch.randn(4, 6)
    ours = compiled(module)

    def operators_of(run):
        with torch.profiler.profile() as profile:
            run(x)
        return {each.name.removeprefix("aten::") for each in profile.events() if "aten::" in each.name}

    ours(x)
    assert "addmm" in operators_of(module)
    assert operators_of(ours) <= {"detach", "lift_fresh", "resolve_conj", "resolve_neg", "to"}


@pytest.mark.parametrize(
    ("repo", "make_input"),
    [
        ("microsoft/resnet-50", lambda size: torch.randn(size, 3, 224, 224)),
        ("sentence-transformers/all-MiniLM-L6-v2", lambda size: torch.randint(1000, 9000, (2, 9 * size))),
        ("distilbert/distilgpt2", lambda size: torch.randint(9000, (1, 9 * size))),
    ],
)
def test_a_published_module(repo, make_input):
    import transformers

    module = transformers.AutoModel.from_pretrained(repo).eval()
    ours = compiled(module)
    for size in (1, 2, 3):
        x = make_input(size)
        assert_close(ours(x).last_hidden_state, module(x).last_hidden_state, 1e-4)


CHANGES = {
    "in place": lambda module: module[0].weight.mul_(2),
    "through data": lambda module: module[0].weight.data[3, 2].add_(0.5),
    "through NumPy": lambda module: np.negative(*[module[3].weight.detach().numpy()] * 2),
    "rows swapped": lambda module: module[3].weight.data.copy_(module[3].weight.flip(0)),
    "a buffer": lambda module: module[1].running_mean.data.add_(1),
    "a state dict": lambda module: module.load_state_dict(small().state_dict()),
}


def test_changed_weights_leave_no_stale_result(networks):
    module, x = small(), torch.randn(4, 6)
    ours = compiled(module)
    replacements = [
        lambda module: setattr(module[0], "weight", nn.Parameter(torch.randn(8, 6))),
        lambda module: setattr(module[0].bias, "data", torch.randn(8)),
    ]
    for change in (lambda module: None, *CHANGES.values(), *replacements):
        change(module)
        for _ in range(2):
            assert_close(ours(x), module(x))
    assert len(networks) == 1 + len(CHANGES) + len(replacements)
    gc.collect()
    assert sum(each() is not None for each in networks) == 1


def test_modules_of_one_class_keep_their_own_weights(networks):
    modules, x = [small(), small()], torch.randn(4, 6)
    ours = [compiled(each) for each in modules]
    for index in (0, 1, 0, 1):
        assert_close(ours[index](x), modules[index](x))
    assert len(networks) == 2


def test_a_table_is_read_where_it_lies(networks):
    module, ids = nn.Sequential(nn.Embedding(9, 4), nn.Linear(4, 2)), torch.tensor([1, 8])
    ours = compiled(module)
    for _ in range(2):
        module[0].weight.data.add_(1)
        assert_close(ours(ids), module(ids))
    assert len(networks) == 1


def test_gradients_are_an_error():
    module = small()
    with torch.enable_grad():
        with pytest.raises(glowcfg.InputError, match=r"needs gradients.*torch\.no_grad"):
            compiled(module)(torch.randn(4, 6))
        module.requires_grad_(False)
        assert_close(compiled(module)(x := torch.randn(4, 6)), module(x))
        with pytest.raises(glowcfg.InputError, match="needs gradients"):
            compiled(module)(x.requires_grad_())


@pytest.mark.parametrize("dynamic", [None, True])
def test_sizes_that_vary_share_a_network(networks, dynamic):
    module = small()
    ours = compiled(module, dynamic=dynamic)
    with torch.inference_mode():
        for rows in (4, 5, 7, 2):
            assert_close(ours(x := torch.randn(rows, 6)), module(x))
    assert len(networks) == (1 if dynamic else 2)


def test_it_follows_the_configuration():
    module, x = small(), torch.randn(4, 6)
    ours = compiled(module)
    exact = ours(x)
    with glowcfg.override({"fp16.convert_to_fp16": True}):
        halves = ours(x)
    assert torch.equal(halves, halves.half().float())
    assert not torch.equal(halves, exact)
    assert torch.equal(ours(x), exact)


def test_numbers_that_vary():
    def function(x, count, factor):
        return x[:, :count].sin() * factor, x.shape[0] + count

    ours = compiled(function)
    for rows, count, factor in ((2, 2, 0.5), (3, 3, 1.5), (4, 4, 2.5), (5, 4, 3.5)):
        x = torch.randn(rows, 6)
        torch.testing.assert_close(ours(x, count, factor), function(x, count, factor))


@pytest.mark.parametrize("dynamic", [False, True])
def test_writes_and_views_across_a_break_in_the_graph(dynamic):
    def function(x):
        x.mul_(2)
        column, total = x[1:, 2], x.sum()
        torch._dynamo.graph_break()
        return column.add_(total).cos()

    x = torch.randn(3, 4)
    ours, theirs = x.clone(), x.clone()
    assert_close(compiled(function, dynamic=dynamic)(ours), function(theirs))
    assert_close(ours, theirs)


@pytest.mark.parametrize("dynamic", [False, True])
def test_results_that_are_views_of_one_another(dynamic):
    def function(x):
        whole = x.sin()
        row, repeated = whole[1], whole[:, :1].expand(-1, 5)
        torch._dynamo.graph_break()
        row.add_(1)
        torch._dynamo.graph_break()
        return whole.sum(1) + repeated.sum(1)

    x = torch.randn(3, 4)
    assert_close(compiled(function, dynamic=dynamic)(x), function(x))


def test_draws_follow_the_seed_of_torch_and_differ_between_graphs():
    def function(x):
        first = x + torch.randn_like(x)
        torch._dynamo.graph_break()
        return first, x + torch.randn_like(x)

    def drawn(seed):
        torch.manual_seed(seed)
        return torch.stack([*ours(x), *ours(x)])

    ours, x = compiled(function), torch.zeros(50)
    ours(x)
    assert len(drawn(1).unique(dim=0)) == 4
    assert torch.equal(drawn(1), drawn(1)) and not torch.equal(drawn(1), drawn(2))


def test_the_options_of_inductor_are_an_error():
    with pytest.raises(Exception, match="takes no mode"):
        compiled(small(), mode="max-autotune")(torch.randn(4, 6))


def test_writing_to_one_of_two_views_is_an_error():
    x = torch.randn(3, 4)
    with pytest.raises(glowcfg.InputError, match="shares its memory"):
        compiled(lambda whole, row: row.add_(1) + whole)(x, x[0])


class Accumulator(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(6))

    def forward(self, x):
        return x * self.total.add_(x.sum(0))


def test_a_module_that_keeps_state(networks):
    ours, theirs = Accumulator(), Accumulator()
    run = compiled(ours)
    for _ in range(3):
        assert_close(run(x := torch.randn(4, 6)), theirs(x))
    assert_close(ours.total, theirs.total)
    assert len(networks) == 1


def test_a_module_in_training_mode_is_an_error():
    with pytest.raises(glowcfg.ModelError, match=r"\.eval\(\)"):
        compiled(small().train())(torch.randn(4, 6))


LAYERS = {
    "encoder": (lambda: nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), (2, 5, 8)),
    "group norm": (lambda: nn.GroupNorm(2, 4), (2, 4, 5, 5)),
    "batch statistics": (lambda: nn.BatchNorm2d(4, track_running_stats=False), (2, 4, 5, 5)),
    "instance norm": (lambda: nn.InstanceNorm2d(4, affine=True), (2, 4, 5, 5)),
    "decoder": (
        lambda: nn.Sequential(nn.ConvTranspose2d(4, 2, 3), nn.Upsample(scale_factor=2)),
        (1, 4, 5, 5),
    ),
    "pools": (lambda: nn.Sequential(nn.ReLU(True), nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(1)), (1, 4, 6, 6)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_common_layers(name):
    make, shape = LAYERS[name]
    module, x = make().eval(), torch.randn(shape)
    assert_close(compiled(module)(x.clone()), module(x))


@pytest.mark.parametrize("hidden", ["nothing", "padding", "the future", "both"])
def test_attention_layers(hidden):
    x, lengths = torch.randn(2, 5, 8), torch.tensor([[5], [3]])
    padding = torch.arange(5) >= lengths if hidden in ("padding", "both") else None
    future = torch.ones(5, 5).triu(1).bool() if hidden in ("the future", "both") else None
    encoder = nn.TransformerEncoderLayer(
        8, 2, 16, activation="gelu", norm_first=True, batch_first=True
    ).eval()

    def function(x):
        attended = encoder.self_attn(x, x, x, key_padding_mask=padding, attn_mask=future)
        return encoder(x, future, padding), *attended

    torch.testing.assert_close(compiled(function)(x), function(x))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_other_types_and_layouts(dtype):
    module = nn.Conv2d(3, 4, 3).to(getattr(torch, dtype)).to(memory_format=torch.channels_last)
    x = torch.randn(1, 6, 6, 3).to(module.weight.dtype).permute(0, 3, 1, 2)
    assert_close(compiled(module)(x), module(x), 1e-2)


def test_complex_tensors():
    def function(x, z):
        return torch.fft.rfft(x), z.conj() * z + z

    x, z = torch.randn(4, 6), torch.randn(3, dtype=torch.complex64)
    torch.testing.assert_close(compiled(function)(x, z), function(x, z))


def test_what_onnx_lacks_is_an_error():
    with pytest.raises(glowcfg.ModelError, match="linalg_eigh"):
        compiled(lambda x: torch.linalg.eigh(x)[0])(torch.eye(3))


def test_an_exported_program():
    module = small()
    program = torch.export.export(
        module, (torch.randn(4, 6),), dynamic_shapes=[{0: torch.export.Dim("rows")}]
    )
    network = glowcfg.compile(program)
    assert isinstance(network, glowcfg.Network)
    assert list(network.inputs) == ["input"]
    for rows, change in enumerate((lambda module: None, CHANGES["through data"], CHANGES["a buffer"]), 2):
        change(module)
        (y,) = network.run({"input": (x := torch.randn(rows, 6))}).values()
        assert_close(torch.from_numpy(y), module(x))
    assert network.report["numpy_steps"] == []


def test_what_is_no_exported_program_for_inference():
    with pytest.raises(glowcfg.ModelError, match=r"torch\.export\.export"):
        glowcfg.compile(small())
    with pytest.raises(glowcfg.ModelError, match=r"writes to '1\.\w+'"):
        glowcfg.compile(torch.export.export(small().train(), (torch.randn(4, 6),)))


def test_the_examples_of_the_manual():
    examples = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/engine/torch.md").read_text("utf-8"))
    assert examples
    for example in examples:
        exec(example, {})
