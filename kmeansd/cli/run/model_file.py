"""The file that `--save-as` writes without a service, under the publishing rules of a service."""

from pathlib import Path

from kmeansd.analyses.monitoring.publishing import build_conflict_warning, is_model_update
from kmeansd.cli import file_io
from kmeansd.local import LocalJob
from kmeansd.schemas.jobs import JobSpec
from kmeansd.schemas.kinds.kmeans import KmeansSpec


class ModelFile:
    """The model file at `path`, and its content before `spec` runs."""

    def __init__(self, path: Path, spec: JobSpec) -> None:
        self._path, self.spec = path, spec
        # With the model's name in place of its path, the job is an update, as on a service.
        if isinstance(spec, KmeansSpec) and is_same_path(spec.continue_from, path):
            self.spec = spec.model_copy(update={"continue_from": spec.save_as})
        self._expected_content = self._read_content() if is_model_update(self.spec) else None

    def check_conflict(self, local_job: LocalJob) -> LocalJob:
        """Return `local_job`, with a warning in place of a model that must not replace the file."""
        job = local_job.completed_job
        warning = build_conflict_warning(self.spec, job.result)
        if (
            not (warning and local_job.saved_model)
            or self._read_content() == self._expected_content
        ):
            return local_job
        job = job._replace(warnings=[*job.warnings, warning])
        return local_job._replace(completed_job=job, saved_model=None)

    def _read_content(self) -> bytes | None:
        return file_io.read_input(self._path) if self._path.exists() else None


def is_same_path(model_ref: str | None, path: Path | None) -> bool:
    """Return whether `model_ref` is a path to `path`, which need not exist."""
    return bool(model_ref and path and Path(model_ref).resolve() == path.resolve())
