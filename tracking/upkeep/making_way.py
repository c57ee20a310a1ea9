"""Protects a run that came without its model, such as a bundle's, from being trained over."""

import dataclasses
from contextlib import suppress

from rlathlon.common.files import write_json
from rlathlon.tracking.manifest import Manifest
from rlathlon.tracking.run_folder import LeaseHeldError, RunFolder
from rlathlon.tracking.store import Store
from rlathlon.tracking.upkeep.disk import discard
from rlathlon.tracking.upkeep.likeness import id_apart


def make_way(store: Store, run_id: str, score_key: str) -> None:
    """Such a run must be trained to get a new score. The stored one moves to another id, and its suites follow."""
    if not _is_in_the_way(folder := store.run(run_id), score_key):
        return
    with store.lock("suites"), suppress(LeaseHeldError), folder.lease():
        if _is_in_the_way(folder, score_key):
            store.copy_run(folder, apart := id_apart(folder))
            for manifest in store.manifests():
                if (moved := _following(manifest, folder, apart)) != manifest:
                    write_json(store.manifest_path(manifest.name), moved.to_json())
            discard(store, [folder.path])


def _is_in_the_way(folder: RunFolder, score_key: str) -> bool:
    is_served = folder.score(score_key).exists() or folder.final.model.exists()
    return not is_served and any(folder.path.glob("score-*.json"))


def _following(manifest: Manifest, folder: RunFolder, apart: str) -> Manifest:
    """A member that still waits for its score will get it from the new training."""
    members = (
        dataclasses.replace(member, id=apart)
        if member.id == folder.path.name and folder.score(member.score_key).exists()
        else member
        for member in manifest.members
    )
    return dataclasses.replace(manifest, members=tuple(members))
