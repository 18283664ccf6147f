"""With LOOPCOST_NO_SKIPS set, a test fails where it would skip for lack of a program or package."""

import os

import pytest


def _forbid_skip(report):
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if skipped and os.environ.get("LOOPCOST_NO_SKIPS") and "../shared" not in report.longrepr[2]:
        report.outcome, report.longrepr = "failed", f"may not skip here. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))
