"""Settings that every test shares."""

import os
import re
import sys

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")

# Set by questions_apart.py. Without it nothing below skips a test, so a question that fails to load cannot hide.
REMOVED = set(os.environ.get("TMLEKIT_REMOVED_QUESTIONS", "").split())
ABSENT = re.compile(
    r"No installed plugin provides \w+|No (layout|estimand) is named '[\w:]+'|matrix has no question named '\w+'"
    r"|No such option '[\w-]+'|No module named 'tmlekit_plugins.questions.\w+'"
)


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*folders): it relies on these questions without asking for them by name")


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        if absent := REMOVED.intersection(marker.args):
            pytest.skip(f"it needs {' and '.join(sorted(absent))}")


def _skipped_if_it_asks_for_a_removed_question(report, path, errors):
    if REMOVED and report.failed and (found := ABSENT.search(errors)):
        report.outcome, report.longrepr = "skipped", (str(path), 0, found[0])
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    errors = str(call.excinfo.value) if REMOVED and call.excinfo else ""
    return _skipped_if_it_asks_for_a_removed_question((yield), item.path, errors)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    return _skipped_if_it_asks_for_a_removed_question(report, collector.path, report.longreprtext)


@pytest.fixture(autouse=True)
def no_figure_outlives_its_test():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
