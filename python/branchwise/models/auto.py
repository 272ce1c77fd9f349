"""The classes that choose a family by the `model_type` in a checkpoint's `config.json`."""

from __future__ import annotations

from typing import Any, ClassVar

from branchwise.models import bert, configs, distilbert, gpt2, llama, qwen2, resnet, roberta, sources, vit
from branchwise.models.pretrained import PreTrainedModel


class _Auto:
    _classes: ClassVar[tuple[type[PreTrainedModel], ...]]

    def __init__(self) -> None:
        raise TypeError(f"use {type(self).__name__}.from_pretrained or {type(self).__name__}.from_config")

    @classmethod
    def _choose(cls, model_type: object) -> Any:
        by_type = {kind._family.config_class.model_type: kind for kind in cls._classes}
        if not isinstance(model_type, str) or model_type not in by_type:
            known = ", ".join(by_type)
            raise ValueError(f"{cls.__name__} does not support the model_type {model_type!r}, only {known}")
        return by_type[model_type]

    @classmethod
    def from_pretrained(cls, name_or_folder: sources.Source, **kwargs: object) -> Any:
        """Load a folder or a model of the Hugging Face Hub, with its family's `from_pretrained`."""
        request = configs.Request(name_or_folder, kwargs)
        return cls._choose(request.model_type())._load(request)

    @classmethod
    def from_config(cls, config: configs.PreTrainedConfig, **kwargs: object) -> Any:
        """Return a model with random weights. Keywords go to its class."""
        if not isinstance(config, configs.PreTrainedConfig):
            raise TypeError(f"config must be one of bw.models, not {type(config)}")
        return cls._choose(config.model_type)(config, **kwargs)


class AutoModel(_Auto):
    """Chooses a model without a head."""

    _classes = (
        bert.BertModel,
        distilbert.DistilBertModel,
        gpt2.GPT2Model,
        llama.LlamaModel,
        qwen2.Qwen2Model,
        resnet.ResNetModel,
        roberta.RobertaModel,
        vit.ViTModel,
    )


class AutoModelForCausalLM(_Auto):
    """Chooses a model that continues texts."""

    _classes = (
        bert.BertLMHeadModel,
        gpt2.GPT2,
        llama.LlamaForCausalLM,
        qwen2.Qwen2ForCausalLM,
        roberta.RobertaForCausalLM,
    )


class AutoModelForMaskedLM(_Auto):
    """Chooses a model that fills in masked words."""

    _classes = (bert.BertForMaskedLM, distilbert.DistilBertForMaskedLM, roberta.RobertaForMaskedLM)


class AutoModelForSequenceClassification(_Auto):
    """Chooses a model that labels whole texts."""

    _classes = (
        bert.BertForSequenceClassification,
        distilbert.DistilBertForSequenceClassification,
        gpt2.GPT2ForSequenceClassification,
        llama.LlamaForSequenceClassification,
        qwen2.Qwen2ForSequenceClassification,
        roberta.RobertaForSequenceClassification,
    )


class AutoModelForTokenClassification(_Auto):
    """Chooses a model that labels each token."""

    _classes = (
        bert.BertForTokenClassification,
        distilbert.DistilBertForTokenClassification,
        gpt2.GPT2ForTokenClassification,
        llama.LlamaForTokenClassification,
        qwen2.Qwen2ForTokenClassification,
        roberta.RobertaForTokenClassification,
    )


class AutoModelForImageClassification(_Auto):
    """Chooses a model that labels images."""

    _classes = (resnet.ResNetForImageClassification, vit.ViTForImageClassification)


class AutoConfig:
    """Chooses a family's config."""

    def __init__(self) -> None:
        raise TypeError("use AutoConfig.from_pretrained or AutoConfig.for_model")

    @staticmethod
    def from_pretrained(name_or_folder: sources.Source, **kwargs: object) -> Any:
        """Read the `config.json` of a folder, or of a model of the Hugging Face Hub."""
        request = configs.Request(name_or_folder, kwargs)
        return request.config(AutoModel._choose(request.model_type())._family.config_class)

    @staticmethod
    def for_model(model_type: str, **kwargs: object) -> Any:
        """Return a family's config with these settings."""
        kind = AutoModel._choose(model_type)._family.config_class
        return kind(**kind._unaliased(kwargs))
