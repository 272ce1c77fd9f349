"""What the rules share: their table, the conversion of their arguments, and small steps to compose.

The names here are those that most rules use. The other helpers go by their module: `convert.as_axis`.
"""

from branchwise.numpy_api.common.convert import as_tensor, cast, unsupported
from branchwise.numpy_api.common.dispatch import tnp
from branchwise.numpy_api.common.registry import implements

__all__ = ["as_tensor", "cast", "implements", "tnp", "unsupported"]
