"""Pretrained models, written in plain NumPy. Loading them needs the `models` extra."""

from branchwise.models.bert import BertConfig, BertForMaskedLM, BertModel

__all__ = ["BertConfig", "BertForMaskedLM", "BertModel"]
