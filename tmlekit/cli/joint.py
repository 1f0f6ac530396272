"""Several analyses of one file: running them, and their text, JSON or table."""

from dataclasses import asdict, dataclass, replace
from typing import Any, cast

from tmlekit._base.errors import OptionError
from tmlekit._base.findings import Finding
from tmlekit.cli.output import adjusted_for, as_json, document, findings_as_data, for_print
from tmlekit.cli.request import Request
from tmlekit.cli.run import Answer, Finished, prepare_analysis
from tmlekit.inference.multiplicity import Adjustment
from tmlekit.joint_result import JointResult
from tmlekit.results.export import TableFormat, format_table
from tmlekit.results.joint_summary import joint_summary

OF_THE_WHOLE = ("format_version", "analysis", "settings", "versions")  # the keys of JSON that no outcome repeats


@dataclass(frozen=True)
class FinishedJoint:
    result: JointResult
    parts: dict[str, Finished]
    include_rows: bool

    @property
    def policy_names(self) -> dict[str, str]:
        """Those that every analysis has."""
        first, *others = (part.policy_names for part in self.parts.values())
        return {policy: name for policy, name in first.items() if all(policy in other for other in others)}


def run_joint(request: Request, warnings: list[Finding], include_rows: bool) -> FinishedJoint:
    """``warnings`` fills up on the way; the result keeps them all, so that they reach its report."""
    prepared = prepare_analysis(request)
    for key in (key for key, value in prepared.own.items() if value is not False):
        raise OptionError(f"`{key}` is for one `outcome`. Run it for each of the `outcomes` alone.")
    with prepared.in_file_terms():
        result: JointResult = prepared.estimator.fit(prepared.data, **prepared.arguments)
    result = replace(result, own_findings=tuple(finding for finding in warnings if finding not in result.findings))
    parts = {
        name: Finished(Answer(own), request.path, prepared.spelt_out, prepared.named_policies, include_rows)
        for name, own in result.results.items()
    }
    return FinishedJoint(result, parts, include_rows)


def render_joint(finished: FinishedJoint, output: str, simultaneous: bool, adjust: Adjustment) -> str:
    result = finished.result
    if output == "json":
        return as_json(_document(finished, simultaneous, adjust))
    if output == "text":
        # The warnings have already gone to stderr.
        return f"{joint_summary(result, simultaneous, adjust, with_warnings=False)}\n{adjusted_for(result.first)}\n"
    table = result.to_frame(simultaneous=simultaneous, adjust=adjust)
    if output != "csv":
        table = for_print(table, result.first, simultaneous)
    if result.apart:
        table["in_family"] = [result.locate(label)[0] not in result.apart for label in result]
    return format_table(table, cast(TableFormat, output))


def _document(finished: FinishedJoint, simultaneous: bool, adjust: Adjustment) -> dict[str, Any]:
    result = finished.result
    frame = result.to_frame(simultaneous=simultaneous, adjust=adjust)
    estimates = {}
    for label, row in zip(result, frame.to_dict("records"), strict=True):
        estimates[label] = asdict(result[label]) | {"p_adjusted": row["p_adjusted"]}
        if simultaneous and result.locate(label)[0] not in result.apart:
            estimates[label]["simultaneous_ci"] = row["ci_lower"], row["ci_upper"]
    parts = {name: document(part) for name, part in finished.parts.items()}
    first = next(iter(parts.values()))
    return {
        **{key: first[key] for key in OF_THE_WHOLE},
        "estimates": estimates,
        "means": {label: asdict(mean) for label, mean in result.means.items()},
        "adjustment": adjust,
        "apart": result.apart,
        "covariance": result.covariance().to_dict(),
        **findings_as_data(result, finished.include_rows),
        "results": {name: {key: own[key] for key in own if key not in OF_THE_WHOLE} for name, own in parts.items()},
    }
