"""Transformers, written in plain NumPy. Loading pretrained ones needs the `models` extra."""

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
