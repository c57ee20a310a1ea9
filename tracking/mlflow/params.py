"""A run's settings and origin, as MLflow's params and tags."""

from rlathlon.common.files import read_json
from rlathlon.common.masking import masked
from rlathlon.tracking.mlflow.files import secrets_of
from rlathlon.tracking.mlflow.values import flatten
from rlathlon.tracking.run_folder import RunFolder


def params_and_tags(folder: RunFolder) -> tuple[dict[str, str], dict[str, str]]:
    """The tags are for the protocol, versions and commit. Both are empty until the run has begun."""
    spec, provenance = read_json(folder.spec), read_json(folder.provenance)
    is_imported = spec is not None and "imported from" in spec["protocol"]
    if spec is None or (provenance is None and not is_imported):
        return {}, {}
    spec, provenance = masked(spec, secrets_of(folder)), provenance or {"versions": {}, "git": None}
    identity = {"task_id": spec["task"], "algorithm_id": spec["algorithm"]}
    identity |= {key: spec[key] for key in ("seed", "steps", "options")}
    params = flatten(spec["defaults"] | spec["params"] | identity)
    tags = flatten({"protocol": spec["protocol"], "version": provenance["versions"]})
    if git := provenance["git"]:
        tags |= {"mlflow.source.git.commit": git["commit"], "git.dirty": str(git["dirty"]).lower()}
    return params, tags
