"""From fitted models to a record: for the first time, under other options, or for several records pooled."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tmlekit._base.errors import OptionError, TmlekitWarning
from tmlekit._base.findings import warnings_of
from tmlekit._base.workers import working
from tmlekit.engine.nuisance import Nuisance
from tmlekit.inference.cautions import cautions
from tmlekit.inference.estimates import infer
from tmlekit.inference.options import TargetingOptions, check_design, submodel_of
from tmlekit.inference.pooling import pool_imputations, pool_splits
from tmlekit.plugin.registry import get_registry
from tmlekit.results.gaps import disagreements
from tmlekit.results.record import Record

MAY_DIFFER = ("seed", "n_jobs", "progress")  # between the results that are pooled


def conclude(nuisance: Nuisance, options: TargetingOptions) -> tuple[Record, Sequence[TmlekitWarning]]:
    """Run the method on each fit, and pool over splits and then over imputations. The caller raises the warnings."""
    sample, components = nuisance.sample, options.components
    check_design(options, sample, nuisance.plan)
    submodel = submodel_of(options, sample)
    with working(options.n_jobs, options.progress, cells=sample.size * len(nuisance.plan.means)) as workers:
        each = [infer(fit, options, submodel, workers) for fit in nuisance.fits]
    splits = nuisance.splits
    inference = pool_imputations([pool_splits(each[first : first + splits]) for first in range(0, len(each), splits)])
    found = cautions(nuisance, inference, submodel, shares_epsilon=options.fluctuation == "single")
    record = Record(
        nuisance,
        inference,
        components.options,
        settings={**components.settings, **nuisance.settings},
        clip=submodel.clip if submodel.clips else None,
        findings=(),
        plugins={**nuisance.plugins, **components.plugins},
        descriptions={**nuisance.descriptions, **components.descriptions},
        alternative=None if nuisance.alternative is None else conclude(nuisance.alternative, options)[0],
    )
    found += disagreements(record)
    found += get_registry().gather("tmlekit_findings", record)
    return replace(record, findings=tuple(found)), warnings_of(found)


def retarget(record: Record, changes: Mapping[str, Any]) -> tuple[Record, Sequence[TmlekitWarning]]:
    """The same fits under other options."""
    for name in changes.keys() & (record.nuisance.settings.keys() - TargetingOptions.model_fields.keys()):
        raise OptionError(f"Changing {name!r} needs new fits. Use estimator.replace({name}=...).fit(...).")
    try:
        options = TargetingOptions(**{**record.options, **changes})
    except OptionError as error:
        if record.nuisance.versions is None:
            raise
        raise OptionError(
            f"{error} A saved result holds no code: install the plugin that it used, or give the component again."
        ) from None
    retargeted, warnings = conclude(record.nuisance, options)
    if options.confidence_level == record.confidence_level:
        retargeted = replace(retargeted, saved_unadjusted=record.saved_unadjusted)
    return retargeted, warnings


def pool(records: Sequence[Record]) -> Record:
    """Rubin's rules, for the same analysis of several completed tables."""
    first = records[0]
    for number, record in enumerate(records, start=1):
        if record.nuisance.imputations > 1:
            raise OptionError(f"Result {number} is already pooled over imputations. Pool fits of complete tables.")
        for what, own, expected in zip(*_definition(record), _definition(first)[1], strict=True):
            if own != expected:
                raise OptionError(
                    f"Results can be pooled only if they are the same analysis, but result {number} differs from the "
                    f"first in its {what}: {own!r} against {expected!r}."
                )
    fits = tuple(replace(fit, imputation=index) for index, one in enumerate(records) for fit in one.nuisance.fits)
    return replace(
        first,
        nuisance=replace(first.nuisance, fits=fits, alternative=None, recorded=None, saved_baseline=None),
        inference=pool_imputations([record.inference for record in records]),
        findings=tuple(dict.fromkeys(finding for record in records for finding in record.findings)),
        alternative=None,
        saved_untargeted=None,
        saved_unadjusted=None,
        fixed_sections=None,
    )


def _definition(record: Record) -> tuple[list[str], list[Any]]:
    """What must be the same in all the results that are pooled: names, and values."""
    sample, plan = record.nuisance.sample, record.inference.plan
    facts = {
        "estimands": [(quantity.label, quantity.horizon, quantity.formula.operation) for quantity in plan.quantities],
        "means": [plan.mean_label(key) for key in plan.means],
        "thresholds for quantiles": [
            plan.endpoints[plan.means[mean].endpoint].on_curve[1]
            for quantity in plan.quantities
            if quantity.formula.is_crossing
            for mean in quantity.formula.means()
        ],
        "columns": sample.roles,
        "levels of treatment": sample.treatment.levels,
        "event": sample.event,
        "number of rows": sample.size,
        "settings": {name: value for name, value in record.settings.items() if name not in MAY_DIFFER},
    }
    return list(facts), list(facts.values())
