"""`bw.Model` and `bw.Sequential`: putting layers together, and training them."""

from branchwise import losses, metrics
from branchwise.base import public
from branchwise.training import objectives, scoring, trainer, wiring

public.publish(
    __name__,
    CalledLoss=losses._CalledLoss,
    CompiledMetrics=scoring.CompiledMetrics,
    FunctionLoss=losses._FunctionLoss,
    InputLayer=wiring.InputLayer,
    MeanOf=metrics._MeanOf,
    Objectives=objectives.Objectives,
    Scorer=scoring.Scorer,
    Slot=wiring._Slot,
    Trainer=trainer.Trainer,
    Wiring=wiring.Wiring,
)
