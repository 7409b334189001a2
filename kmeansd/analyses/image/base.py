"""The base of `vq` and `palette`: a fit to an image's unique vectors, weighted by count."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar, TypeVar

import numpy as np

from kmeansd.analyses.base import Analysis, AnalysisOutput, Plan, ResourceEstimate, Task, TaskResult
from kmeansd.analyses.image.quantizers import Quantizer
from kmeansd.analyses.partitioning import Repetitions, partition_work, select_best_restart
from kmeansd.analyses.validation import check_limit
from kmeansd.datasets.image import Pixels
from kmeansd.datasets.source import Source
from kmeansd.engine.core.assignment import estimate_assignment_cost
from kmeansd.engine.kmeans.strategy import KMeansConfig
from kmeansd.engine.quantization.codebook import Encoding, round_centers
from kmeansd.engine.quantization.image_fit import (
    TOLERANCES,
    ImageFitter,
    choose_image_strategy,
    get_max_fit_rows,
)
from kmeansd.images.conversion import read_source_pixels
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.kinds.images import QuantizationSpec

AnyImageSpec = TypeVar("AnyImageSpec", bound=QuantizationSpec)

# The cost of reading, deduplicating and writing one channel value, in `ThreadPool` cost units.
_SAMPLE_COST = 3000.0
_MIN_TASK_SECONDS_PER_SAMPLE = 5e-8


class QuantizationAnalysis(Analysis[AnyImageSpec, Source]):
    vector_noun: ClassVar[str]  # the plural name of the vectors in messages

    @abstractmethod
    def create_quantizer(self, pixels: Pixels) -> Quantizer:
        """Return the quantizer that splits `pixels` into this kind's vectors."""

    def plan_fit(self, row_count: int, column_count: int) -> Plan[AnyImageSpec]:
        """Plan a fit to `row_count` vectors of `column_count` values each."""
        spec, settings = self.spec, self.settings
        check_limit("/k", spec.k, "max_k", settings)
        check_limit("/restarts", spec.restarts, "max_restarts", settings)
        k = min(spec.k, row_count)
        fit_row_count = min(row_count, get_max_fit_rows(spec.k, column_count))
        strategy = choose_image_strategy(_build_config(spec, k), fit_row_count, column_count)
        restart_cost = strategy.restart.estimate_cost(strategy.sample_row_count, column_count)
        repetitions = {"restarts": Repetitions(strategy.restart_count, restart_cost)}
        combine_cost = strategy.estimate_final_cost(fit_row_count, column_count)
        combine_cost += estimate_encoding_cost(row_count, column_count, k)
        # Every task reads the whole image, so it must be long enough to amortize that.
        seconds = max(
            settings.piece_seconds, _MIN_TASK_SECONDS_PER_SAMPLE * row_count * column_count
        )
        settings = settings.model_copy(update={"piece_seconds": seconds})
        return partition_work(spec, [], repetitions, combine_cost, settings)

    def run(self, task: Task) -> TaskResult:
        return self._fitter.run_restarts(task["restarts"])._asdict() if self._needs_fit else {}

    def combine(self, task_results: Sequence[TaskResult]) -> AnalysisOutput:
        quantizer, warnings = self._image
        rows, k = quantizer.unique_rows.rows, self.spec.k
        if self._needs_fit:
            centers = self._fitter.finish(select_best_restart(task_results)).clusters.centers
            del self._fitter  # Its copies of the rows would increase peak memory.
            encoding = round_centers(rows, centers, self.thread_pool)
        else:
            encoding = Encoding(rows, np.arange(len(rows), dtype=np.int32), np.zeros(len(rows)))
        if len(rows) < k:
            detail = (
                f"k is {k:,}, but the number of distinct {self.vector_noun} is {len(rows):,}. The "
                "image is returned unchanged, with that k."
            )
            warnings = [*warnings, JobWarning(code="k_reduced", detail=detail)]
        model = quantizer.build_model(encoding) if self.spec.save_as else None
        return quantizer.build_output(encoding)._replace(warnings=warnings, model=model)

    @cached_property
    def _image(self) -> tuple[Quantizer, list[JobWarning]]:
        pixels, warnings = read_source_pixels(self.source)
        self.thread_pool.check_canceled()
        return self.create_quantizer(pixels), warnings

    @property
    def _needs_fit(self) -> bool:
        return len(self._image[0].unique_rows.rows) > self.spec.k

    @cached_property
    def _fitter(self) -> ImageFitter:
        config = _build_config(self.spec, self.spec.k)
        return ImageFitter(self._image[0].unique_rows, config, self.thread_pool)


def estimate_encoding_cost(row_count: int, column_count: int, k: int) -> float:
    """Return the cost, without the fit, of `row_count` vectors of `column_count` values."""
    io_cost = _SAMPLE_COST * row_count * column_count
    return estimate_assignment_cost(row_count, column_count, k) + io_cost


def estimate_image_resources(
    source: Source, shape: Sequence[int], patch_area: int, k: int
) -> ResourceEstimate:
    """Estimate from measured peaks for an image of `shape`. `k` is 0 if nothing is fitted."""
    height, width, channels = shape
    description = source.description
    sample_bytes = description.depth // 8 if description.type == "image" else 2
    image_bytes = height * width * channels * sample_bytes
    row_count, column_count = height * width // patch_area, patch_area * channels
    unique_count = min(row_count, 2**24) if patch_area == 1 else row_count
    fit_size = min(unique_count, get_max_fit_rows(k, column_count)) * column_count if k else 0
    table_bytes = 0 if description.type == "image" else 20 * height * width
    memory = 5 * image_bytes + 4 * row_count + 48 * unique_count + 16 * fit_size + table_bytes
    code_bytes = 6 * row_count if patch_area > 1 else 0
    codebook_bytes = 12 * min(k, row_count) * column_count
    return ResourceEstimate(memory, image_bytes // 2 + code_bytes + codebook_bytes)


def _build_config(spec: QuantizationSpec, k: int) -> KMeansConfig:
    tolerance = TOLERANCES[spec.effort]
    return KMeansConfig(k, spec.restarts, effort=spec.effort, tolerance=tolerance, seed=spec.seed)
