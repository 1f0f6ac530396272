"""From shelves to one frame of rows, with an account of what is still missing."""

from __future__ import annotations

import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from packaging.version import Version

import tmlekit as tk
from tmlekit_simulations.columns import SCHEMA, joined
from tmlekit_simulations.configuration import Configuration
from tmlekit_simulations.measures import standing_rows, with_own_truths
from tmlekit_simulations.store import Plan, Shelf, Store

TAKEN_ON_TRUST = (
    "These rows were stored by tmlekit 0.2.0, which kept neither the truth nor the seed. They are judged by this "
    "study's, which is right only if it has not been edited since."
)


@dataclass(frozen=True, eq=False)
class Gathered:
    """A shelf's first replicates."""

    shelf: Shelf
    replicates: int  # as many as were planned
    shards: int = 1

    def missing(self) -> tk.Indices:
        return np.flatnonzero(self.shelf.attempts(self.replicates) == 0)


def gathered(shelves: Sequence[Shelf], plans: Sequence[Plan]) -> list[Gathered]:
    """Each shelf under the largest plan that names it."""
    planned: dict[str, tuple[int, int]] = {}
    for plan in sorted(plans, key=lambda plan: -len(plan.replicates)):
        for id_, replicates in plan.replicates.items():
            planned[id_] = max(planned.get(id_, (0, 1)), (replicates, plan.shards))
    order = {id_: index for index, id_ in enumerate(planned)}
    parts = []
    for shelf in sorted(shelves, key=lambda shelf: order.get(shelf.configuration.id, len(order))):
        replicates, shards = planned.get(shelf.configuration.id, (0, 1))
        parts.append(Gathered(shelf, max(replicates, pc.max(shelf.rows()["replicate"]).as_py() + 1), shards))
    return parts


def missing_shards(parts: Sequence[Gathered]) -> list[tuple[int, int]]:
    """Each shard (i, n) that lacks a replicate."""
    sharded = (part for part in parts if part.shards > 1)
    return sorted({(int(at) + 1, part.shards) for part in sharded for at in np.unique(part.missing() % part.shards)})


def shortfall(parts: Sequence[Gathered]) -> str:
    """What is missing, in words; empty if nothing is."""
    lacking, planned = sum(len(part.missing()) for part in parts), sum(part.replicates for part in parts)
    if not lacking:
        return ""
    text = f"Incomplete: {lacking:,} of the {planned:,} planned fits are missing."
    if shards := missing_shards(parts):
        text += f" Shards that are missing or unfinished: {', '.join(f'{index}/{count}' for index, count in shards)}."
    return text


def frame(parts: Sequence[Gathered]) -> pd.DataFrame:
    """A row per configuration, estimand and replicate."""
    tables = []
    questions: list[dict[str, object]] = []
    for part in parts:
        rows, configuration = part.shelf.rows(), part.shelf.configuration
        estimand = pc.index_in(rows["estimand"], pa.array(list(configuration.truth)))
        rows = rows.add_column(0, "_question", pc.add(estimand, len(questions)))
        tables.append(rows.filter(pc.field("_question").is_valid() & (pc.field("replicate") < part.replicates)))
        questions += [_question(configuration, label) for label in configuration.truth]
    rows = standing_rows(joined(tables).to_pandas(), ["_question"]).sort_values(["_question", "replicate"])
    context = pd.DataFrame(questions).take(rows.pop("_question").to_numpy()).reset_index(drop=True)
    rows = rows.reset_index(drop=True).drop(columns="machine_error")
    rows = rows.rename(columns={name: f"{name}_output" for name in rows if name in context})
    leading = ["scenario", "size", "estimator", "estimand", "replicate", "truth", "log_scale"]
    recorded = [name for name in SCHEMA.names if name in rows]
    table = with_own_truths(pd.concat([context, rows], axis=1))
    return table[list(dict.fromkeys([*leading, *recorded, *table]))]


def _question(configuration: Configuration, estimand: str) -> dict[str, object]:
    names = {"scenario": configuration.scenario, "size": configuration.size, "estimator": configuration.estimator}
    truth = {"truth": configuration.truth[estimand], "log_scale": estimand in configuration.ratios}
    return names | truth | configuration.parameters


def gather_store(folder: Path) -> list[Gathered]:
    """Everything in a store, under names that keep configurations apart."""
    store = Store(folder)
    if not (shelves := store.shelves()):
        raise tk.DataError(f"There are no rows of a study in {folder}. Name the folder that was given as the store.")
    _tell_apart(shelves)
    if any(shelf.configuration.seed is None for shelf in shelves):
        warnings.warn(
            "Some rows were stored by tmlekit 0.2.0, which kept no truth, so their measures are blank. To judge them, "
            "call `load` on the study that wrote them.",
            tk.TmlekitWarning,
            stacklevel=3,
        )
    return gathered(shelves, store.plans())


def _tell_apart(shelves: Sequence[Shelf]) -> None:
    """Add the start of an id to a name that stands for more than one scenario or estimator."""
    versions = Counter(name for name, _ in {(s.configuration.scenario, s.configuration.draws) for s in shelves})
    for shelf in shelves:
        if versions[(old := shelf.configuration).scenario] > 1:
            shelf.configuration = replace(old, scenario=f"{old.scenario} [{old.draws[:6] or 'format 1'}]")
    copies = Counter((s.configuration.scenario, s.configuration.size, s.configuration.estimator) for s in shelves)
    for shelf in shelves:
        old = shelf.configuration
        if copies[old.scenario, old.size, old.estimator] > 1:
            shelf.configuration = replace(old, estimator=f"{old.estimator} [{old.id[:6]}]")


def stored_version(wanted: Configuration, shelves: Sequence[Shelf], release: Version) -> Shelf:
    """The shelf with the names and seed of ``wanted`` that the latest release up to this one wrote."""
    what = f"{wanted.estimator!r} on {wanted.scenario!r} at size {wanted.size}"
    by_release: dict[tuple[Version, bool], list[Shelf]] = defaultdict(list)
    seeds = set()
    for shelf in shelves:
        found = shelf.configuration
        if (found.scenario, found.size, found.estimator) != (wanted.scenario, wanted.size, wanted.estimator):
            continue
        if found.seed not in (None, wanted.seed):
            seeds.add(found.seed)
        elif Version(found.tmlekit_version) <= release:
            by_release[Version(found.tmlekit_version), found.seed is not None].append(shelf)
    if not by_release:
        other = f" with seed {wanted.seed}, but has some with seed {min(seeds)}" if seeds else ""
        raise tk.DataError(f"The store has no rows of {what} from tmlekit {release} or earlier{other}.")
    latest = by_release[max(by_release)]
    latest = [shelf for shelf in latest if shelf.configuration.id == wanted.id] or latest
    if len(latest) > 1:
        names = ", ".join(sorted(shelf.configuration.folder for shelf in latest))
        raise tk.DataError(
            f"The store has {len(latest)} configurations of {what}: {names}. Move all but one away, or see them all "
            "with tmlekit_simulations.load."
        )
    found = latest[0].configuration
    for label in wanted.truth.keys() - found.truth.keys():
        raise tk.DataError(f"The stored rows of {what} have no estimand {label!r}, but only {list(found.truth)}.")
    if found.seed is None:
        # Format 1 kept only the names, so all else is taken on trust from the study.
        warnings.warn(TAKEN_ON_TRUST, tk.TmlekitWarning, stacklevel=3)
        found = replace(wanted, id=found.id, options="", tmlekit_version=found.tmlekit_version, software="")
        return Shelf(found, latest[0].tables)
    truth = {label: found.truth[label] for label in wanted.truth}
    if not np.allclose(list(truth.values()), list(wanted.truth.values()), rtol=1e-9, atol=0):
        message = f"The truth of {wanted.scenario!r} is now {wanted.truth}. Its rows are judged by the stored {truth}."
        warnings.warn(message, tk.TmlekitWarning, stacklevel=3)
    return Shelf(replace(found, truth=truth), latest[0].tables)
