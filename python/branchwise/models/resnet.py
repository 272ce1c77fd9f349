"""ResNet, in plain NumPy. Inputs and outputs have their channels first, and it computes with them last."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from branchwise.base.specs import TensorSpec
from branchwise.layers import Layer, activations
from branchwise.layers.initializers import Initializer
from branchwise.models import configs, heads, parts
from branchwise.models.pretrained import Family, PreTrainedModel
from branchwise.nn import checks, functions, images
from branchwise.nn.types import Array, Flag
from branchwise.transforms.custom import stop_gradient

_EPSILON, _MOMENTUM = 1e-5, 0.1
_IS_BOTTLENECK = {"basic": False, "bottleneck": True}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ResNetConfig(configs.PreTrainedConfig):
    """The settings of a ResNet, under the names in `config.json`. The defaults are ResNet-50's."""

    model_type: ClassVar[str] = "resnet"

    num_channels: int = 3
    embedding_size: int = 64
    hidden_sizes: Sequence[int] = (256, 512, 1024, 2048)
    depths: Sequence[int] = (3, 4, 6, 3)
    layer_type: str = "bottleneck"
    hidden_act: str = "relu"
    downsample_in_first_stage: bool = False
    downsample_in_bottleneck: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        parts.check_sizes(self)
        for name in ("hidden_sizes", "depths"):
            sizes = tuple(checks.positive_integer(size, f"each of {name}") for size in getattr(self, name))
            object.__setattr__(self, name, sizes)
        if not self.depths or len(self.depths) != len(self.hidden_sizes):
            raise ValueError("hidden_sizes and depths must each have one item for each stage")
        if checks.look_up(self.layer_type, _IS_BOTTLENECK, "layer_type") and min(self.hidden_sizes) < 4:
            raise ValueError("a bottleneck has a quarter of the channels, so hidden_sizes must be at least 4")
        checks.look_up(self.hidden_act, parts.ACTIVATIONS, "hidden_act")
        if self.output_attentions:
            raise ValueError("output_attentions is not supported: a ResNet has no attention")


class _Unit(Layer):
    """A convolution, and then batch normalisation with PyTorch's running statistics."""

    def __init__(
        self, inputs: int, filters: int, size: int, stride: int, initializer: Initializer | None
    ) -> None:
        super().__init__()
        self.stride, self.padding = stride, size // 2
        initializer = initializer or parts.normal(math.sqrt(2 / (size * size * filters)))
        self.kernel = self.add_weight((size, size, inputs, filters), initializer, name="kernel")
        self.gamma = self.add_weight((filters,), "ones", name="gamma")
        self.beta = self.add_weight((filters,), "zeros", name="beta")
        self.moving_mean = self.add_weight((filters,), "zeros", trainable=False, name="moving_mean")
        self.moving_variance = self.add_weight((filters,), "ones", trainable=False, name="moving_variance")
        self.built = True

    def call(self, x: Array, training: Flag = False) -> Array:
        x = images.conv(x, self.kernel, self.stride, self.padding)
        if self.trainable and training:
            mean, variance = self._measure(x)
        else:
            mean, variance = self.moving_mean[:], self.moving_variance[:]
        scale = self.gamma / np.sqrt(variance + _EPSILON)
        normed: Array = x * scale + (self.beta - mean * scale)
        return normed

    def _measure(self, x: Array) -> tuple[Array, Array]:
        """Return the batch's statistics, and move the running ones towards them."""
        count = math.prod(x.shape[:3])
        message = (
            "batch normalisation needs more than one value for each channel to train: use larger batches"
        )
        checks.require(count > 1, ValueError, message)
        mean, variance = x.mean(axis=(0, 1, 2)), x.var(axis=(0, 1, 2))
        unbiased = stop_gradient(variance) * (count / (count - 1))
        self.moving_mean.assign(self.moving_mean + _MOMENTUM * (stop_gradient(mean) - self.moving_mean))
        self.moving_variance.assign(self.moving_variance + _MOMENTUM * (unbiased - self.moving_variance))
        return mean, variance

    def names(self) -> parts.Names:
        yield "convolution.weight", self.kernel
        yield "normalization.weight", self.gamma
        yield "normalization.bias", self.beta
        yield "normalization.running_mean", self.moving_mean
        yield "normalization.running_var", self.moving_variance


class _Block(Layer):
    """Two or three units, whose result is added to their input."""

    def __init__(
        self, config: ResNetConfig, inputs: int, width: int, stride: int, initializer: Initializer | None
    ) -> None:
        super().__init__()
        keeps_shape = inputs == width and stride == 1
        self.shortcut = None if keeps_shape else _Unit(inputs, width, 1, stride, initializer)
        if _IS_BOTTLENECK[config.layer_type]:
            narrow = width // 4
            first, second = (stride, 1) if config.downsample_in_bottleneck else (1, stride)
            shapes = [(inputs, narrow, 1, first), (narrow, narrow, 3, second), (narrow, width, 1, 1)]
        else:
            shapes = [(inputs, width, 3, stride), (width, width, 3, 1)]
        self.units = [_Unit(*shape, initializer) for shape in shapes]
        self.activation = activations.get(parts.ACTIVATIONS[config.hidden_act])
        self.built = True

    def call(self, x: Array) -> Array:
        skipped = x if self.shortcut is None else self.shortcut(x)
        for unit in self.units[:-1]:
            x = functions.relu(unit(x))  # Whatever `hidden_act` is, as in the transformers library.
        return self.activation(self.units[-1](x) + skipped)

    def names(self) -> parts.Names:
        if self.shortcut is not None:
            yield from parts.inside("shortcut", self.shortcut.names())
        for number, unit in enumerate(self.units):
            yield from parts.inside(f"layer.{number}", unit.names())


class ResNetModel(PreTrainedModel):
    """ResNet without a head. A frozen one normalises by its running statistics, even in training."""

    _family = Family(ResNetConfig, "resnet", buffers=(".num_batches_tracked",))
    _other_heads = ("classifier.",)

    def __init__(self, config: ResNetConfig, *, initializer: Initializer | None = None) -> None:
        super().__init__(config)
        self.stem = _Unit(config.num_channels, config.embedding_size, 7, 2, initializer)
        self.activation = activations.get(parts.ACTIVATIONS[config.hidden_act])
        self.stages: list[list[_Block]] = []
        inputs = config.embedding_size
        for width, depth in zip(config.hidden_sizes, config.depths, strict=True):
            stride = 2 if self.stages or config.downsample_in_first_stage else 1
            stage = [_Block(config, inputs, width, stride, initializer)]
            self.stages.append(
                stage + [_Block(config, width, width, 1, initializer) for _ in range(1, depth)]
            )
            inputs = width
        self._first_input = TensorSpec((None, config.num_channels, None, None), np.float32, "pixel_values")
        self.built = True

    @classmethod
    def _maker(cls, config: Any, initializer: Initializer | None) -> parts.Maker:
        initializer = initializer or parts.normal(config.initializer_range)
        return parts.Maker(config.hidden_sizes[-1], _EPSILON, initializer)

    def call(  # type: ignore[override]
        self, pixel_values: ArrayLike, output_hidden_states: Flag | None = None
    ) -> parts.Outputs:
        """Return the last stage's output, its mean over each image, and if asked each stage's input too.

        Like the input, all are `(batch, channels, height, width)`.
        """
        config = self.config
        wants_states = parts.flag(output_hidden_states, config.output_hidden_states, "output_hidden_states")
        x = parts.channels_last(pixel_values, config.num_channels)
        x = images.max_pool(self.activation(self.stem(x)), 3, strides=2, padding=1)
        hidden_states: tuple[Array, ...] = ()
        for stage in self.stages:
            if wants_states:
                hidden_states += (np.moveaxis(x, 3, 1),)
            for block in stage:
                x = block(x)

        last = np.moveaxis(x, 3, 1)
        outputs: parts.Outputs = (last, x.mean(axis=(1, 2))[:, :, None, None])
        if wants_states:
            outputs += ((*hidden_states, last),)
        return outputs

    def _names(self) -> parts.Names:
        yield from parts.inside("embedder.embedder", self.stem.names())
        for stage, blocks in enumerate(self.stages):
            for number, block in enumerate(blocks):
                yield from parts.inside(f"encoder.stages.{stage}.layers.{number}", block.names())


class ResNetForImageClassification(heads.Classifier):
    """ResNet with a head that labels an image."""

    _base_class = ResNetModel
    _output = "classifier.1"

    def _make_head(self, make: parts.Maker) -> None:
        self.classifier = make.dense(make.width, self.num_labels)

    def call(self, pixel_values: ArrayLike, *args: Any, **kwargs: Any) -> parts.Outputs:  # type: ignore[override]
        """Take the base model's inputs. Return `(batch, num_labels)` logits, and what is asked for."""
        outputs = self.base_model(pixel_values, *args, **kwargs)
        return (self.classifier(outputs[1][:, :, 0, 0]), *outputs[2:])
