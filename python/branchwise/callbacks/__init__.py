"""Objects that `fit`, `evaluate` and `predict` tell about their progress."""

from branchwise.base import public
from branchwise.callbacks.base import Callback, History
from branchwise.callbacks.monitors import EarlyStopping, ModelCheckpoint, ReduceLROnPlateau
from branchwise.callbacks.others import CSVLogger, LambdaCallback, LearningRateScheduler, TerminateOnNaN

__all__ = [
    "CSVLogger",
    "Callback",
    "EarlyStopping",
    "History",
    "LambdaCallback",
    "LearningRateScheduler",
    "ModelCheckpoint",
    "ReduceLROnPlateau",
    "TerminateOnNaN",
]
public.publish(__name__)
