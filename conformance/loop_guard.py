"""The pytest plugin for every suite. It switches the loop, and fails whatever ran on another.

To see how asyncio does, set CONFORMANCE_LOOP=asyncio:SelectorEventLoop. That run always fails, but
its counts tell the tests that failed from those that only ran on another loop.
"""

import gc
import tempfile
from collections import defaultdict
from pathlib import Path

import loop_switch
import loop_witness
import pytest
from adapters import ADAPTERS
from known_differences import KNOWN_DIFFERENCES
from left_out import LEFT_OUT
from loop_witness import OUR_LOOP, OUR_TYPE, other_loops
from tally import Tally, Verdict

# On import, since a suite's conftest is loaded before any hook that could do this.
loop_witness.install()
loop_switch.install()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--suite", help="the suite's name in the tables of exceptions")
    parser.addoption("--counts", type=Path, help="a file to add the line of counts to")


def pytest_configure(config: pytest.Config) -> None:
    folder = tempfile.TemporaryDirectory()
    config.add_cleanup(folder.cleanup)
    collector = loop_witness.Collector(Path(folder.name, "children"))
    config.add_cleanup(collector.close)
    suite = config.getoption("suite")
    config.pluginmanager.register(Guard(suite, collector))
    if adapt := ADAPTERS.get(suite):
        adapt()


def reason_for(item: pytest.Item, table: dict[str, str]) -> str | None:
    name = item.nodeid.partition("::")[2]
    return table.get(name) or table.get(name.partition("[")[0])


class Guard:
    def __init__(self, suite: str, collector: loop_witness.Collector) -> None:
        self.suite = suite
        self.left_out = LEFT_OUT.get(suite, {})
        self.differences = KNOWN_DIFFERENCES.get(suite, {})
        self.collector = collector
        self.tally = Tally()
        self.seen_in_run: set[str] = set()
        self.seen_in_phase: dict[tuple[str, str], set[str]] = defaultdict(set)
        self.complaints: list[str] = []

    @pytest.hookimpl(trylast=True)  # After -k and -m, so that only chosen tests are counted.
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]):
        kept, left_out = [], []
        for item in items:
            if reason_for(item, self.left_out):
                self.tally.record(item.nodeid, Verdict.LEFT_OUT)
                left_out.append(item)
                continue
            if reason := reason_for(item, self.differences):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
            kept.append(item)
        items[:] = kept
        config.hook.pytest_deselected(items=left_out)

    def pytest_collection_finish(self) -> None:
        self.seen_in_run.update(other_loops(self.collector.take()))
        gc.freeze()  # Some suites collect garbage after every test.

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # Outermost, so that no xfail mark overrules it.
    def pytest_runtest_makereport(self, item: pytest.Item):
        report = yield
        # Each subtest has a report too, so a phase can come here more than once.
        seen = self.seen_in_phase[item.nodeid, report.when]
        seen |= self.collector.take()
        self.seen_in_run |= seen
        if verdict := judge(report, seen, known=bool(reason_for(item, self.differences))):
            self.tally.record(item.nodeid, verdict)
        if others := other_loops(seen):
            fail(report, f"a loop that is not wakeloop's ran: {', '.join(others)}")
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if others := other_loops(self.seen_in_run | self.collector.take()):
            self.complaints.append(f"a loop that is not wakeloop's ran: {', '.join(others)}")
        if OUR_LOOP not in self.seen_in_run:
            self.complaints.append("no wakeloop loop ran")
        if self.complaints and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter, config: pytest.Config) -> None:
        line = f"{self.suite}: {self.tally}"
        terminalreporter.write_line(line, bold=True)
        for complaint in self.complaints:
            terminalreporter.write_line(f"The run fails: {complaint}", red=True)
        if path := config.getoption("counts"):
            with path.open("a") as counts:
                print(line, file=counts)


def judge(report: pytest.TestReport, seen: set[str], *, known: bool) -> Verdict | None:
    """What one phase says of its test. A loop that ran only in a fixture earns no credit."""
    expected_to_fail = report.skipped and hasattr(report, "wasxfail")
    if report.failed:
        return Verdict.FAILED
    if other_loops(seen):
        return Verdict.FAILED if expected_to_fail else Verdict.ON_ANOTHER_LOOP
    if expected_to_fail:
        return Verdict.KNOWN_DIFFERENCE if known else Verdict.EXPECTED_BY_SUITE
    if report.skipped:
        return Verdict.SKIPPED
    if report.when != "call":
        return None
    if OUR_LOOP in seen:
        return Verdict.ON_OUR_LOOP
    return Verdict.ON_OUR_TYPES if OUR_TYPE in seen else Verdict.NO_LOOP


def fail(report: pytest.TestReport, message: str) -> None:
    if report.failed:
        report.sections.append(("loop guard", message))
    else:
        report.outcome, report.longrepr = "failed", message
    vars(report).pop("wasxfail", None)
