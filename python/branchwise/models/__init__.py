"""Transformers, written in plain NumPy. Loading pretrained ones needs the `models` extra."""

from branchwise.base import public
from branchwise.models import bert, gpt2, parts, universal_transformer
from branchwise.models.bert import BertConfig, BertForMaskedLM, BertForSequenceClassification, BertModel
from branchwise.models.generation_config import GenerationConfig
from branchwise.models.gpt2 import GPT2, GPT2Config
from branchwise.models.universal_transformer import UniversalTransformer, UniversalTransformerConfig

__all__ = [
    "GPT2",
    "BertConfig",
    "BertForMaskedLM",
    "BertForSequenceClassification",
    "BertModel",
    "GPT2Config",
    "GenerationConfig",
    "UniversalTransformer",
    "UniversalTransformerConfig",
]

public.publish(
    __name__,
    BertBlock=bert._Block,
    GPT2Block=gpt2._Block,
    UniversalAttention=universal_transformer._Attention,
    UniversalStack=universal_transformer._Stack,
    draw_normal=parts._draw_normal,
)
