"""The display names of a result's clusters."""

from kmeansd.schemas.cluster_names import get_default_names
from kmeansd.schemas.kinds.evaluate import EvaluateResult
from kmeansd.schemas.kinds.kmeans import KmeansResult
from kmeansd.schemas.kinds.predict import PredictResult
from kmeansd.schemas.partitions import PartitionResult


def get_cluster_names(result: PartitionResult | PredictResult) -> list[str]:
    """Return the names or classes of `result`, or numbered names if it was stored without."""
    if isinstance(result, EvaluateResult):
        return [
            str(name).lower() if isinstance(name, bool) else str(name) for name in result.classes
        ]
    assert isinstance(result, KmeansResult | PredictResult)
    return result.cluster_names or get_default_names(result.k)
