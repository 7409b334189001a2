"""The analysis for each kind of job."""

from typing import Any

from kmeansd.analyses.base import Analysis
from kmeansd.analyses.kinds.choose_k import ChooseKAnalysis
from kmeansd.analyses.kinds.evaluate import EvaluateAnalysis
from kmeansd.analyses.kinds.kmeans import KmeansAnalysis
from kmeansd.analyses.kinds.mds import MdsAnalysis
from kmeansd.analyses.kinds.palette import PaletteAnalysis
from kmeansd.analyses.kinds.predict_image import PredictImageAnalysis
from kmeansd.analyses.kinds.predict_table import PredictTableAnalysis
from kmeansd.analyses.kinds.vq import VqAnalysis
from kmeansd.analyses.validation import build_validation_error
from kmeansd.datasets.source import Source
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.schemas.kinds.predict import PredictSpec
from kmeansd.schemas.models import AnyModel, PaletteModel, VqModel
from kmeansd.schemas.specs import Spec
from kmeansd.settings import Settings

ANALYSES: dict[str, type[Analysis[Any, Any]]] = {
    "kmeans": KmeansAnalysis,
    "choose_k": ChooseKAnalysis,
    "evaluate": EvaluateAnalysis,
    "mds": MdsAnalysis,
    "vq": VqAnalysis,
    "palette": PaletteAnalysis,
    "predict": PredictTableAnalysis,
}
_DATASET_LABELS = {"table": "a table", "image": "an image"}


def create_analysis(
    spec: Spec, source: Source, model: AnyModel | None, settings: Settings, thread_pool: ThreadPool
) -> Analysis[Any, Any]:
    """Return the analysis of `spec`. Raise if it does not accept the type of `source`."""
    analysis_type, subject = ANALYSES[spec.kind], f"The kind '{spec.kind}'"
    if isinstance(spec, PredictSpec):
        subject = "The model"
        if isinstance(model, VqModel | PaletteModel):
            analysis_type = PredictImageAnalysis
    if source.description.type not in analysis_type.dataset_types:
        expected = _DATASET_LABELS[analysis_type.dataset_types[0]]
        detail = (
            f"{subject} takes {expected}, and this is {_DATASET_LABELS[source.description.type]}."
        )
        raise build_validation_error("/dataset", detail)
    return analysis_type(spec, source, model, settings, thread_pool)
