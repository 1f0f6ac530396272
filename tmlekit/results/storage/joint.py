"""How several analyses of the same rows are stored: each one's record, and what joins them."""

from collections.abc import Callable
from typing import Any

from tmlekit.results.joint import JointRecord
from tmlekit.results.record import Record
from tmlekit.results.storage import format as current
from tmlekit.results.storage.sections import FINDING, SECTION


def write(joint: JointRecord) -> dict[str, Any]:
    return {
        "results": [{"name": name, "result": current.write(record)} for name, record in joint.results.items()],
        "covariance": joint.joint_covariance,
        "apart": joint.apart,
        "findings": [FINDING.write(finding) for finding in joint.own_findings],
        "sections": [SECTION.write(section) for section in joint.sections],
    }


def read(stored: dict[str, Any], read_record: Callable[[Any], Record]) -> JointRecord:
    return JointRecord(
        {entry["name"]: read_record(entry["result"]) for entry in stored["results"]},
        stored["covariance"],
        tuple(stored["apart"]),
        tuple(map(FINDING.read, stored["findings"])),
        tuple(map(SECTION.read, stored["sections"])),
    )
