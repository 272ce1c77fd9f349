"""The pickles of 0.1.0 open, and today's name only public paths, so that they will open after any move."""

import importlib
import io
import pickle
import pickletools
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import specimens

import branchwise as bw
from branchwise.base import moved, nests, public

with zipfile.ZipFile(specimens.ARCHIVE) as archive:
    RELEASED = {name: pickle.loads(archive.read(name)) for name in archive.namelist()}
CLOSURES = {name: use for name, _, use in specimens.closures()}
READS_BYTECODE = sys.version_info[:2] == (3, 11)


class Doubled(bw.losses.MeanSquaredError):
    def __call__(self, y_true, y_pred, sample_weight=None):
        return 2 * super().__call__(y_true, y_pred, sample_weight)


def newer():
    """What 0.1.0 lacked."""
    yield "integer limit", bw.IntegerLimitError("why"), repr
    for transform in (bw.jacfwd, bw.jacrev, bw.hessian, bw.vmap):
        yield transform.__name__, transform(specimens.halve), specimens.call
    for transform in (bw.grad, bw.value_and_grad):
        yield f"holomorphic {transform.__name__}", transform(np.sin, holomorphic=True), lambda f: f(1j)
    yield "pushforward", bw.linearize(specimens.halve, specimens.X)[1], specimens.call
    activations = [bw.layers.Activation(name) for name in ("elu", "selu", "leaky_relu")]
    yield "more activations", activations, lambda all: list(map(specimens.call, all))
    yield "generation config", bw.models.GenerationConfig(), repr
    model = specimens.wired()
    model.compile("sgd", Doubled(), metrics=[specimens.squared])
    yield from specimens.fresh_and_trained("called loss", model, specimens.IDS, specimens.Y)
    yield "layers", model.layers, len
    yield "metrics", model.metrics, len
    ids = bw.layers.Input((4,), dtype="int64")
    masked = bw.layers.GRU(2)(bw.layers.Embedding(8, 2, mask_zero=True)(ids))
    yield "masked", bw.Model(ids, masked), lambda model: model(specimens.IDS)
    steps, kernel = bw.layers.Input((4, 1)), np.ones((2, 1, 1), np.float32)
    filtered = bw.nn.depthwise_conv(bw.nn.conv_transpose(bw.nn.conv(steps, kernel), kernel), kernel)
    pooled = bw.nn.average_pool(bw.nn.max_pool(filtered, 2, 1), 2)
    yield "windows", bw.Model(steps, pooled), lambda model: model(specimens.X[..., None])
    gpt2 = bw.models.GPT2(bw.models.GPT2Config(vocab_size=8, n_positions=8, n_embd=4, n_layer=1, n_head=1))
    gpt2.generate(specimens.IDS, max_new_tokens=2, eos_token_id=0, pad_token_id=0)
    yield "GPT2, used", gpt2, lambda model: model(specimens.IDS)[0]
    sizes = {"vocab_size": 8, "hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1}
    for family, settings in (
        ("llama", {"intermediate_size": 4, "hidden_act": "relu2"}),
        ("distilbert", {"hidden_dim": 4, "max_position_embeddings": 4}),
    ):
        model = bw.models.AutoModel.from_config(bw.models.AutoConfig.for_model(family, **sizes, **settings))
        yield family, model, lambda model: model(specimens.IDS)
    vit = bw.models.ViTConfig(hidden_size=4, num_hidden_layers=1, num_attention_heads=1, image_size=16)
    for config in (vit, bw.models.ResNetConfig(embedding_size=2, hidden_sizes=[4], depths=[1])):
        model = bw.models.AutoModel.from_config(config)
        yield config.model_type, model, lambda model: model(np.ones((1, 3, 16, 16)))


@pytest.fixture(scope="module")
def current():
    """Each specimen's pickle, in a protocol that spells out every global, and how to use it."""
    groups = (specimens.released(), specimens.gradients(), newer())
    return {name: (pickle.dumps(specimen, 2), use) for group in groups for name, specimen, use in group}


def our_globals(pickled):
    named = (text.split() for op, text, _ in pickletools.genops(pickled) if op.name == "GLOBAL")
    return {(module, name) for module, name in named if module.partition(".")[0] == "branchwise"}


def public_paths(module=bw):
    for name in public.HELPERS if module is bw.pickled else module.__all__:
        value = getattr(module, name)
        yield from public_paths(value) if isinstance(value, type(bw)) else [(module.__name__, name)]


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_pickle_works(name, current):
    pickled, want = RELEASED[name]
    if name in CLOSURES and not READS_BYTECODE:
        pytest.skip("it holds the bytecode of Python 3.11")
    use = CLOSURES.get(name) or current[name][1]
    assert_same(use(pickle.loads(pickled)), want)


def assert_same(got, want):
    for mine, theirs in zip(nests.flatten(got), nests.flatten(want), strict=True):
        if isinstance(theirs, str):
            assert mine == theirs
        else:
            np.testing.assert_allclose(mine, theirs, rtol=1e-3, atol=1e-4)


@pytest.mark.skipif(not READS_BYTECODE, reason="some of them hold the bytecode of Python 3.11")
def test_the_table_holds_only_what_released_pickles_name():
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module.removeprefix("branchwise."), name.partition(".")[0]))
            return super().find_class(module, name)

    for pickled, _ in RELEASED.values():
        Recorder(io.BytesIO(pickled)).load()
    unnamed = {(module, name) for module, names in moved.MOVED.items() for name in names} - named
    assert unnamed == {("seeds", "generator")}  # The dataset's code reads it from the module.


def test_no_other_old_name_is_served():
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("branchwise.gradients.floats")
    assert not hasattr(importlib.import_module("branchwise.specs"), "dims_of")


def test_a_pickle_names_only_public_paths(current):
    allowed = set(public_paths())
    private = {name: our_globals(pickled) - allowed for name, (pickled, _) in current.items()}
    assert {name: paths for name, paths in private.items() if paths} == {}


def test_every_helper_is_in_some_pickle(current):
    named = set().union(*(our_globals(pickled) for pickled, _ in current.values()))
    assert {name for module, name in named if module == "branchwise.pickled"} == set(public.HELPERS)


def test_todays_pickles_work(current):
    for pickled, use in current.values():
        use(pickle.loads(pickled))
    for name, _, use in specimens.gradients():
        assert_same(use(pickle.loads(current[name][0])), RELEASED[name][1])


@pytest.mark.parametrize("age", ["released", "current"])
def test_a_pickle_loads_the_libraries_that_it_needs(age, current):
    pickled = (RELEASED if age == "released" else current)["functional, trained"][0]
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).count_params())"
    done = subprocess.run([sys.executable, "-c", script], input=pickled, capture_output=True, timeout=120)
    assert done.stdout.split() == [b"%d" % pickle.loads(pickled).count_params()], done.stderr
