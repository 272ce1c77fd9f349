"""Pretrained models, written in plain NumPy. Loading them from the Hub needs the `models` extra."""

from branchwise.base import public
from branchwise.models import bert, distilbert, gpt2, llama, parts, resnet, universal_transformer, vit
from branchwise.models.auto import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForImageClassification,
    AutoModelForMaskedLM,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
)
from branchwise.models.bert import (
    BertConfig,
    BertForMaskedLM,
    BertForSequenceClassification,
    BertForTokenClassification,
    BertLMHeadModel,
    BertModel,
)
from branchwise.models.configs import PreTrainedConfig
from branchwise.models.distilbert import (
    DistilBertConfig,
    DistilBertForMaskedLM,
    DistilBertForSequenceClassification,
    DistilBertForTokenClassification,
    DistilBertModel,
)
from branchwise.models.generation.config import GenerationConfig
from branchwise.models.gpt2 import (
    GPT2,
    GPT2Config,
    GPT2ForSequenceClassification,
    GPT2ForTokenClassification,
    GPT2Model,
)
from branchwise.models.llama import (
    LlamaConfig,
    LlamaForCausalLM,
    LlamaForSequenceClassification,
    LlamaForTokenClassification,
    LlamaModel,
)
from branchwise.models.pretrained import PreTrainedModel
from branchwise.models.qwen2 import (
    Qwen2Config,
    Qwen2ForCausalLM,
    Qwen2ForSequenceClassification,
    Qwen2ForTokenClassification,
    Qwen2Model,
)
from branchwise.models.resnet import ResNetConfig, ResNetForImageClassification, ResNetModel
from branchwise.models.roberta import (
    RobertaConfig,
    RobertaForCausalLM,
    RobertaForMaskedLM,
    RobertaForSequenceClassification,
    RobertaForTokenClassification,
    RobertaModel,
)
from branchwise.models.universal_transformer import UniversalTransformer, UniversalTransformerConfig
from branchwise.models.vit import ViTConfig, ViTForImageClassification, ViTModel

GPT2LMHeadModel = GPT2

__all__ = [
    "GPT2",
    "AutoConfig",
    "AutoModel",
    "AutoModelForCausalLM",
    "AutoModelForImageClassification",
    "AutoModelForMaskedLM",
    "AutoModelForSequenceClassification",
    "AutoModelForTokenClassification",
    "BertConfig",
    "BertForMaskedLM",
    "BertForSequenceClassification",
    "BertForTokenClassification",
    "BertLMHeadModel",
    "BertModel",
    "DistilBertConfig",
    "DistilBertForMaskedLM",
    "DistilBertForSequenceClassification",
    "DistilBertForTokenClassification",
    "DistilBertModel",
    "GPT2Config",
    "GPT2ForSequenceClassification",
    "GPT2ForTokenClassification",
    "GPT2LMHeadModel",
    "GPT2Model",
    "GenerationConfig",
    "LlamaConfig",
    "LlamaForCausalLM",
    "LlamaForSequenceClassification",
    "LlamaForTokenClassification",
    "LlamaModel",
    "PreTrainedConfig",
    "PreTrainedModel",
    "Qwen2Config",
    "Qwen2ForCausalLM",
    "Qwen2ForSequenceClassification",
    "Qwen2ForTokenClassification",
    "Qwen2Model",
    "ResNetConfig",
    "ResNetForImageClassification",
    "ResNetModel",
    "RobertaConfig",
    "RobertaForCausalLM",
    "RobertaForMaskedLM",
    "RobertaForSequenceClassification",
    "RobertaForTokenClassification",
    "RobertaModel",
    "UniversalTransformer",
    "UniversalTransformerConfig",
    "ViTConfig",
    "ViTForImageClassification",
    "ViTModel",
]

public.publish(
    __name__,
    BertBlock=bert._Block,
    DistilBertBlock=distilbert._Block,
    GPT2Block=gpt2._Block,
    LlamaBlock=llama._Block,
    ResNetBlock=resnet._Block,
    ResNetUnit=resnet._Unit,
    UniversalAttention=universal_transformer._Attention,
    UniversalStack=universal_transformer._Stack,
    ViTBlock=vit._Block,
    activate=parts._activate,
    draw_normal=parts._draw_normal,
)
