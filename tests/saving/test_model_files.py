"""`Model.save` and `bw.load_model`: nothing is lost, and a file calls nothing but what the tables hold."""

import copy
import dataclasses
import functools
import inspect
import pickle
import types

import numpy as np
import pytest
import whole_model

import branchwise as bw
from branchwise import layers
from branchwise.configs import encoding
from branchwise.nn import seeds
from branchwise.saving import container

pytestmark = pytest.mark.filterwarnings("error:.*is not saved")

X = np.linspace(-1, 2, 12, dtype=np.float32).reshape(4, 3)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def again(model, path, *custom, **options):
    model.save(path)
    return bw.load_model(path, {thing.__name__: thing for thing in custom}, **options)


def stack(*inside):
    return bw.Sequential([layers.Input((3,)), *inside])


def test_version_1_opens_and_trains_on_and_so_does_its_copy(path):
    want = np.load(whole_model.FILE.with_suffix(".npy"))
    model = bw.load_model(whole_model.FILE, whole_model.CUSTOM)
    model.save(path)
    twin = bw.load_model(path, whole_model.CUSTOM)
    assert [weight.path for weight in twin.weights] == [weight.path for weight in model.weights]
    np.testing.assert_allclose(whole_model.go_on(twin), want, rtol=1e-4, atol=1e-5)


def test_saving_changes_no_random_state_and_no_name(path):
    model = stack(layers.Dense(2), layers.Dropout(0.5), whole_model.Gate(2))
    state, number = seeds.generator().bit_generator.state, int(layers.Dense(1).name.rpartition("_")[2])
    model.save(path)
    assert layers.Dense(1).name == f"dense_{number + 1}"
    bw.load_model(path, whole_model.CUSTOM)
    assert seeds.generator().bit_generator.state == state


SAMPLES = {"units": 2, "filters": 2, "kernel_size": 2, "num_heads": 1, "key_dim": 2, "input_dim": 3, "n": 2}
SAMPLES |= {"output_dim": 2, "rate": 0.5, "activation": "silu", "axes": 1, "function": np.tanh, "scale": 2.0}
SAMPLES |= {
    "dims": (2, 1),
    "target_shape": (-1,),
    "layer": layers.GRU.from_config(layers.GRU(1).get_config()),
    "boundaries": [1],
    "values": [2, 1],
}
SAMPLES |= {"initial_learning_rate": 0.5, "decay_steps": 3, "decay_rate": 0.5, "pool_size": 2}


@pytest.mark.parametrize("library", "layers losses metrics optimizers regularizers initializers".split())
def test_every_class_has_each_of_its_arguments_in_its_config(library):
    modules = [getattr(bw, library), *[bw.optimizers.schedules] * (library == "optimizers")]
    for kind in filter(
        inspect.isclass, [getattr(module, name) for module in modules for name in module.__all__]
    ):
        parameters = list(inspect.signature(kind.__init__).parameters.values())[1:]
        named = [each for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
        given = {each.name: each.default for each in named if each.default is not each.empty}
        given |= {each.name: SAMPLES.get(each.name, 0.1) for each in named if each.default is each.empty}
        config = kind(**given).get_config()
        assert set(given) <= set(config), kind
        copied = kind.from_config(config).get_config()
        assert encoding.is_built_in(config) and encoding.are_alike(
            sorted(copied.items()), sorted(config.items())
        ), kind


def test_a_config_follows_changes_and_makes_new_weights():
    dense = layers.Dense(3, "relu")
    x = layers.Input((3,))
    model = pickle.loads(pickle.dumps(bw.Model(x, dense(dense(x)) + 1)))
    model.layers[1].activation = np.tanh
    twin = bw.Model.from_config(model.get_config())
    assert twin.layers[1].get_config()["activation"] == "tanh"
    assert len(twin.weights) == 2 and twin.weights[0] is not model.weights[0]
    twin.set_weights(model.get_weights())
    np.testing.assert_equal(twin(X), model(X))


@dataclasses.dataclass
class Sizes:
    width: int


class Features(bw.Model):
    """Has no `get_config`, random numbers outside its weights, and layers that only a call builds."""

    def __init__(self, sizes, *scales, body):
        super().__init__()
        self.directions = np.random.default_rng().normal(size=(3, sizes.width))
        self.scales, self.body, self.head = scales, body, layers.Dense(1)
        self.temperature, self.random = 1.0, np.random.default_rng()

    def call(self, x):
        return self.head(self.body(np.cos(x @ self.directions))) * sum(self.scales) / self.temperature


class Configured(layers.Layer):
    def __init__(self, inner, **kwargs):
        super().__init__(**kwargs)
        self.inner = inner

    def build(self, input_shape):
        self.inner.build(input_shape)

    def call(self, x):
        return self.inner(x)

    def get_config(self):
        return super().get_config() | {"wrapped": self.inner}

    @classmethod
    def from_config(cls, config):
        return cls(config.pop("wrapped"), **config)


def test_a_subclass_needs_no_config_and_keeps_its_plain_attributes(path):
    model = Features(Sizes(2), 1, 2, body=Configured(layers.Dense(2), name="body"))
    model.temperature = 4.0
    want = model(X)
    model.body.trainable = False
    model.head.bias.regularizer = bw.regularizers.L1(2.0)
    model.head.bias[...] = 1
    loaded = again(copy.deepcopy(model), path, Features, Configured, Sizes)
    np.testing.assert_allclose(loaded(X), want + 3 / 4, atol=1e-5)
    assert loaded.random.random() == model.random.random()
    assert (len(loaded.trainable_weights), loaded.body.name, loaded.losses) == (2, "body", [2])
    with pytest.raises(ValueError, match=r"custom_objects=\{'Configured': ..., 'Sizes': ...\}"):
        bw.load_model(path, {"Features": Features})
    with pytest.raises(ValueError, match="does not fit the custom_objects"):
        bw.load_model(path, {"Features": Features, "Configured": Features, "Sizes": Sizes})


@dataclasses.dataclass
class Gain:
    factor: float = 1.0


class Tunable(bw.Model):
    finish = None

    def __init__(self):
        super().__init__()
        self.head, self.gain, self.notes = layers.Dense(2), Gain(), types.SimpleNamespace(seen=0)
        self.stages = [(layers.Lambda(lambda x: self.gain.factor * x), np.ones(3))]
        self.tally = bw.metrics.Mean()

    def call(self, x):
        x = self.head(self.stages[0][0](x) * self.stages[0][1])
        return x if self.finish is None else self.finish(x)


def test_functions_and_dataclasses_that_were_changed_are_saved(path):
    model = Tunable()
    model.head, model.finish, model.gain.factor = layers.Dense(2, "selu"), halved, 3.0
    model.tally.update_state(X)
    want = model(X)
    np.testing.assert_equal(again(model, path, Tunable, Gain, halved)(X), want)


def halved(x):
    return x / 2


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("notes", lambda model: setattr(model.notes, "seen", 1)),
        ("stages", lambda model: model.stages[0][1].fill(2)),
        ("finish", lambda model: setattr(model, "finish", scaling(2).function)),
        ("function", lambda model: setattr(model.stages[0][0], "function", lambda x: -x)),
        ("call", lambda model: setattr(model.head, "call", halved)),
    ],
)
def test_a_change_that_cannot_be_saved_is_named(name, change, path):
    model = Tunable()
    model(X)
    change(model)
    with pytest.warns(UserWarning, match=f"the `{name}` of '.*' is not saved") as caught:
        model.save(path)
    assert [warning.filename for warning in caught] == [__file__]


def test_variables_stay_tied_and_small(path):
    x, encode = layers.Input((3,)), layers.Dense(3, kernel_initializer=lambda shape, dtype: np.eye(3) / 3)
    scale = bw.Variable(np.float32([1, 2, 3]))
    model = bw.Model(x, encode(x) @ encode.kernel * scale * scale)
    encode.kernel.set_storage("int8")
    loaded = again(model, path)
    assert [weight.storage for weight in loaded.weights] == [weight.storage for weight in model.weights]
    np.testing.assert_equal(loaded(X), model(X))


def test_a_pretrained_model_saves_with_its_settings(path):
    model = bw.models.GPT2(bw.models.GPT2Config(vocab_size=8, n_positions=8, n_embd=4, n_layer=1, n_head=1))
    model.generation_config = bw.models.GenerationConfig(max_new_tokens=3)
    loaded = again(model, path)
    assert (loaded.config, loaded.generation_config) == (model.config, model.generation_config)
    np.testing.assert_equal(loaded(whole_model.IDS), model(whole_model.IDS))


def error(y_true, y_pred):
    return np.abs(y_true - y_pred).sum(axis=-1)


def test_compile_settings_are_optional_and_load_weights_reads_the_file(path):
    model = stack(layers.Dense(3))
    model.compile(bw.optimizers.SGD(0.5, momentum=0.5), error)
    model.optimizer.learning_rate = 0.25
    assert float(again(model, path, error).optimizer.learning_rate) == 0.25
    with pytest.raises(RuntimeError, match="compile"):
        bw.load_model(path, compile=False).evaluate(X, X)
    other = stack(layers.Dense(3))
    other.load_weights(path)
    np.testing.assert_equal(other.get_weights(), model.get_weights())
    model.compile("sgd", lambda y_true, y_pred: y_pred.sum())
    with pytest.raises(ValueError, match=r"`loss`.*lambda(.|\n)*include_optimizer=False"):
        model.save(path)
    model.save(path, include_optimizer=False)
    assert bw.load_model(path)._trainer is None
    with pytest.raises(FileExistsError):
        model.save(path, overwrite=False)
    with pytest.raises(ValueError, match="load_model"):
        bw.load(path)


def scaling(factor):
    def scaled(x):
        return x * factor

    return layers.Lambda(scaled)


class Forgetful(layers.Dense):
    def __init__(self, width=1):
        super().__init__(width)

    def get_config(self):
        return {}


class Holding(layers.Layer):
    def __init__(self, thing):
        super().__init__()

    def call(self, x):
        return x


def with_an_extra_layer():
    model = stack(whole_model.Gate(3, name="gate"))
    model.layers[0].extra = layers.Dense(1)
    return model


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: stack(layers.Lambda(lambda x: x, name="same")), "`function` of 'same', it is a `lambda`"),
        (lambda: stack(scaling(2), scaling(3)), "two different functions or classes that are named `scaled`"),
        (lambda: stack(Forgetful(2)), "'forgetful.*' has other layers or weights"),
        (lambda: stack(Holding(iter(()))), "`thing` of 'holding.*tuple_iterator"),
        (lambda: pickle.loads(pickle.dumps(stack(Holding(lambda: 0)))), "must define `get_config`"),
        (with_an_extra_layer, "'gate' has other layers or weights"),
    ],
)
def test_what_could_not_be_loaded_is_refused_and_the_earlier_file_stays(make, reason, path):
    path.write_bytes(b"earlier")
    with pytest.raises(ValueError, match=f"cannot be saved whole: .*{reason}"):
        make().save(path)
    assert path.read_bytes() == b"earlier"


@functools.cache
def original(folder):
    x = layers.Input((3,))
    model = bw.Model(x, layers.Lambda(np.tanh)(x).sum(axis=1))
    model.compile("sgd", "mse")
    model.save(folder / "original")
    return container.read(folder / "original", "model")


def replaced(data, old, new):
    if data == old:
        return new
    if isinstance(data, dict):
        return {key: replaced(value, old, new) for key, value in data.items()}
    return [replaced(item, old, new) for item in data] if isinstance(data, list) else data


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        *(("numpy.tanh", name, f"names `{name}`") for name in ("numpy.save", "numpy.load", "os.getcwd")),
        *(
            ("layers.Lambda", name, f"names `{name}`")
            for name in ("callbacks.CSVLogger", "layers.base", "save")
        ),
        ("sum", "tofile", "names `tofile`"),
        (["name", "numpy.tanh"], ["custom", "print"], "needs yours"),
        (["name", "layers.Lambda"], ["name", "numpy.sum"], "damaged.*no class"),
        (["name", "numpy.tanh"], ["class", "Error", "OSError"], "damaged.*no value"),
        (["name", "numpy.tanh"], ["object", 99], "damaged"),
        ({}, {"call": ["name", "numpy.sum"]}, "damaged.*`call`"),
        ("sum_over_batch_size", 5, "damaged"),
    ],
)
def test_a_forged_file_is_refused(old, new, message, path, tmp_path_factory):
    document, tensors = original(tmp_path_factory.getbasetemp())
    container.write(path, "model", replaced(document, old, new), tensors)
    with pytest.raises(ValueError, match=message):
        bw.load_model(path)


@pytest.mark.parametrize("damage", [{"trained": [9]}, {"trained": None}, {"shuffle": 1}])
def test_forged_training_state_changes_no_weight(damage, path):
    model = stack(layers.Dense(1, kernel_initializer="ones"))
    model.compile("adam", "mse")
    model.save_weights(path)
    document, tensors = container.read(path, "weights")
    container.write(path, "weights", document | damage, tensors | {"weight/0": 2 * tensors["weight/0"]})
    with pytest.raises(ValueError, match="damaged"):
        model.load_weights(path)
    assert (model.weights[0] == 1).all()


def test_a_file_cannot_ask_for_far_more_weights_than_it_holds(path):
    stack(layers.Dense(777)).save(path)
    document, tensors = container.read(path, "model")
    container.write(path, "model", replaced(document, 777, 2**40), tensors)
    with pytest.raises(ValueError, match="far more weights"):
        bw.load_model(path)


def test_a_damaged_file_is_refused(path):
    contents = whole_model.FILE.read_bytes()
    for damaged, message in ((contents[:-9], "truncated"), (contents[:-1] + b"\xfe", "checksum")):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=message):
            bw.load_model(path, whole_model.CUSTOM)
    for document in (None, [], {"compile": None}):
        container.write(path, "model", document, {})
        with pytest.raises(ValueError, match="damaged"):
            bw.load_model(path)
