"""The base class of the models that are loaded from, and saved as, checkpoints in Hugging Face's format."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import safetensors.numpy

from branchwise.base import files, nests
from branchwise.base.specs import TensorSpec
from branchwise.layers import Dense, calling, initializers
from branchwise.layers.initializers import Initializer
from branchwise.models import configs, conformity, parts, sources
from branchwise.models.checkpoints import Checkpoint, StoredAxes, Weights
from branchwise.nn.types import Array
from branchwise.training.model import Model
from branchwise.training.wiring import Specs

_POOLER = "pooler."
_FLAGS = ("output_hidden_states", "output_attentions")


class Family(NamedTuple):
    """How the checkpoints of one `model_type` name their tensors."""

    config_class: type[configs.PreTrainedConfig]
    prefix: str  # Of the base model's tensors, if there is a head. It is also the base model's attribute.
    blocks: str | None = None  # Followed by a block's number.
    buffers: tuple[str, ...] = ()  # The endings of tensors that hold nothing learned.
    words: str = ""  # The token embeddings, and the output layer that may be tied to them.
    word_scores: str = ""
    renamed: tuple[tuple[str, str], ...] = ()  # Parts of names that some files spell otherwise, and ours.

    def rename(self, name: str) -> str:
        """Return a stored tensor's name as the models know it."""
        name = name.removeprefix(f"{self.prefix}.")
        for other, ours in self.renamed:
            name = name.replace(other, ours)
        return name


class PreTrainedModel(Model):
    """A model that the transformers library has too. Its dropout acts only in `fit`, or with `training=True`.

    Its inputs may come as one dict, as `fit` passes them.
    """

    _family: ClassVar[Family]
    _own_keywords: ClassVar[tuple[str, ...]] = ()
    _other_heads: ClassVar[tuple[str, ...]] = ()  # Stored weights that this class is meant to leave out.
    _may_be_new: ClassVar[tuple[str, ...]] = (_POOLER,)  # Dense layers that a checkpoint may lack.
    _architecture: ClassVar[str | None] = None  # The class's name in that library, if it differs.

    def __init__(self, config: Any) -> None:
        super().__init__()
        self._require_kind(config)
        self.config: Any = config

    def _require_kind(self, config: object) -> None:
        kind = self._family.config_class
        if not isinstance(config, kind):
            raise TypeError(f"{type(self).__name__} takes a {kind.__name__}, not {type(config)}")

    def __setattr__(self, name: str, value: Any) -> None:
        """A finished model takes a new config as a whole, or not at all."""
        if name != "config" or not self.built or "config" not in vars(self):
            super().__setattr__(name, value)
            return
        self._require_kind(value)
        config = self._completed(value)
        conformity.require_assignable(self, self.config, config)
        self._adopt(config)

    def _completed(self, config: Any) -> Any:
        """Return a config with what it leaves open, and the model has settled."""
        return config

    def _adopt(self, config: Any) -> None:
        has_other_outputs = any(getattr(config, name) != getattr(self.config, name) for name in _FLAGS)
        super().__setattr__("config", config)
        if self.base_model is not self:
            self.base_model._adopt(config)
        if has_other_outputs and self._trainer is not None:
            self._trainer._start_afresh()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run `call`. A mapping that holds its first parameter is taken as keywords."""
        if len(args) == 1 and isinstance(args[0], (Mapping, tuple, list)):
            inputs, first = args[0], calling.parameter_names(self.call)[0]
            if isinstance(inputs, Mapping) and first in inputs:
                return super().__call__(**inputs, **kwargs)
            _refuse_other_nests(inputs, first)
        return super().__call__(*args, **kwargs)

    def _check_outputs(self, outputs: Specs, y: object) -> None:
        flags = [name for name in _FLAGS if getattr(self.config, name)]
        if flags and isinstance(y, np.ndarray) and len(nests.flatten(outputs)) > 1:
            raise ValueError(
                f"the config's {' and '.join(flags)} gives the model outputs for which y has no labels. Set "
                "it to False, and pass it to the calls that need those outputs."
            )

    def _exported_inputs(self) -> Specs:
        """A model of texts takes what its tokenizer makes, since without a mask it would read the padding."""
        specs, taken = super()._exported_inputs(), calling.parameter_names(self.call)
        if taken[:1] != ("input_ids",):
            return specs
        names = ["input_ids", "attention_mask"]
        if getattr(self.config, "type_vocab_size", 0) > 1:
            names.append("token_type_ids")
        names = [name for name in names if name in taken or "kwargs" in taken]
        return {name: TensorSpec((None, None), np.int64, name) for name in names}

    @property
    def base_model(self) -> Any:
        """The model without its head."""
        return self

    @classmethod
    def _maker(cls, config: Any, initializer: Initializer | None) -> parts.Maker:
        """Return what makes this family's layers."""
        initializer = initializer or parts.normal(config.initializer_range)
        return parts.Maker(config.hidden_size, config.layer_norm_eps, initializer)

    def _names(self) -> parts.Names:
        """Yield each layer with weights, under its name in a checkpoint."""
        raise NotImplementedError

    def _named_weights(self) -> Weights:
        return parts.named_weights(self._names())

    def _stored_axes(self) -> StoredAxes:
        """PyTorch stores a kernel's outputs first, then its inputs, and then any window."""
        weights = self._named_weights().items()
        ranks = {name: len(weight.shape) for name, weight in weights if str(weight.name).endswith("kernel")}
        return {name: (rank - 1, rank - 2, *range(rank - 2)) for name, rank in ranks.items()}

    @classmethod
    def from_pretrained(cls, name_or_folder: sources.Source, **kwargs: object) -> Self:
        """Load a folder with `config.json` and safetensors weights, or a model of the Hugging Face Hub.

        Keywords are the class's own, choose the files as `revision` does, or replace the config's settings.
        `weights="bfloat16"` or `"int8"` stores the matrices so, as `Variable.set_storage` does.
        """
        return cls._load(configs.Request(name_or_folder, kwargs))

    @classmethod
    def _load(cls, request: configs.Request) -> Self:
        own = {name: request.changes.pop(name) for name in cls._own_keywords if name in request.changes}
        config = request.config(cls._family.config_class)
        checkpoint = _open(request, cls._family, config)
        with initializers.bounded_by(map(checkpoint.shape, checkpoint.names(""))):
            model = cls._to_fill(config, checkpoint, **own)
        weights = model._named_weights()
        checkpoint.discard(checkpoint.names(*cls._other_heads))
        if not any(name.startswith(_POOLER) for name in weights):
            checkpoint.discard(checkpoint.names(_POOLER))
        body = tuple({name.partition(".")[0] + "." for name in weights})
        new = tuple(f"{name}." for name in model._draw_missing(checkpoint))
        weights = {name: weight for name, weight in weights.items() if not name.startswith(new)}
        checkpoint.load(weights, model._stored_axes(), body, request.storage)
        return model

    @classmethod
    def _to_fill(cls, config: Any, checkpoint: Checkpoint, **kwargs: Any) -> Self:
        """Return a model that suits the checkpoint. Its weights are zeros, which take no memory yet."""
        make: Callable[..., Self] = cls  # Each subclass has keywords of its own.
        return make(config, initializer="zeros", **kwargs)

    def _draw_missing(self, checkpoint: Checkpoint) -> list[str]:
        """Give random weights to the layers that the checkpoint may lack and does, and return their names."""
        new, normal = [], parts.normal(self.config.initializer_range)
        for name, layer in self._names():
            if name.startswith(self._may_be_new) and not checkpoint.names(f"{name}."):
                assert isinstance(layer, Dense)
                layer.kernel.assign(initializers.draw(normal, layer.kernel.shape, layer.dtype))
                new.append(name)
        if new:
            missing = " and no ".join(dict.fromkeys(name.partition(".")[0] for name in reversed(new)))
            what = "the pooled output" if self.base_model is self else "the head"
            sources.warn(f"{checkpoint.path} gives no {missing}. Until it is trained, {what} is random.")
        return new

    def save_pretrained(self, save_directory: str | os.PathLike[str]) -> None:
        """Write a folder that `from_pretrained` reads, here and in the transformers library.

        A model whose layers are no longer those that its config would make is a `ValueError`.
        """
        named = {id(weight) for weight in self._named_weights().values()}
        if others := [str(weight.path) for weight in self.weights if id(weight) not in named]:
            raise ValueError(f"a checkpoint has no place for {', '.join(others[:4])}: use `save_weights`")
        config = self._config_to_save()
        conformity.require_described(self, config)
        about = {"architectures": [self._architecture or type(self).__name__], "dtype": "float32"}
        text = sources.json_text(about | config.to_dict())  # First, so that a failure writes nothing.
        folder = Path(save_directory)
        folder.mkdir(parents=True, exist_ok=True)
        with files.replacing(folder / "model.safetensors") as partial:
            try:
                safetensors.numpy.save_file(self._stored_tensors(), partial, {"format": "pt"})
            except safetensors.SafetensorError as error:
                raise OSError(f"cannot write to {folder}: {error}") from None
        sources.write_text(folder / "config.json", text)

    def _config_to_save(self) -> Any:
        return self.config

    def _stored_tensors(self) -> dict[str, Array]:
        """Return the weights as a checkpoint names them and lays them out."""
        axes, tensors = self._stored_axes(), {}
        in_base = () if self.base_model is self else self.base_model._named_weights()
        for name, weight in self._named_weights().items():
            stored_name = f"{self._family.prefix}.{name}" if name in in_base else name
            values = np.asarray(weight)
            tensors[stored_name] = np.ascontiguousarray(
                values.transpose(axes[name]) if name in axes else values
            )
            if name.endswith(".running_var"):  # PyTorch expects this count, though no result depends on it.
                tensors[stored_name.replace("running_var", "num_batches_tracked")] = np.zeros((), np.int64)
        return tensors


def _refuse_other_nests(inputs: Any, first: str) -> None:
    """Raise if several inputs came in a way that would pass them all as the first."""
    if isinstance(inputs, Mapping):
        if first in ("input_ids", "pixel_values"):
            raise TypeError(f"the inputs need the key '{first}', but have {list(inputs)}")
    elif first == "input_ids" and len(inputs) > 0 and getattr(inputs[0], "ndim", 0) > 1:
        raise TypeError("give several inputs as a dict, such as {'input_ids': ids, 'attention_mask': mask}")


def _open(request: configs.Request, family: Family, config: Any) -> Checkpoint:
    """Return the tensors that hold something learned."""
    checkpoint = Checkpoint(request.files, family.rename, request.stored)
    checkpoint.discard([name for name in checkpoint.names("") if name.endswith(family.buffers)])
    if family.blocks and checkpoint.names(f"{family.blocks}.{config.num_hidden_layers}."):
        depth = config.num_hidden_layers
        raise ValueError(f"{checkpoint.path} has more than the {depth} layers of config.json")
    if family.words and config.tie_word_embeddings and f"{family.words}.weight" not in checkpoint:
        checkpoint.move(f"{family.word_scores}.weight", f"{family.words}.weight")
    return checkpoint
