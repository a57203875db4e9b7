"""The benchmarks' helper module: its timing, its counting and what it prints."""

import importlib.util
import json
import math
import os
import sys
import types

import pytest

from tests.support.daemon import ROOT

BENCHMARKS = ROOT / "daemon/catalog/builtin/benchmarks"
PREFIX = "mlstack-report: "


class Machine:
    """A clock, and a torch whose GPU does its queued work only when it is waited for."""

    def __init__(self):
        self.now = self.queued = 0.0
        self.__version__ = "2.9.0"
        self.version = types.SimpleNamespace(hip="7.0")
        self.cuda = types.SimpleNamespace(
            is_available=lambda: True,
            device_count=lambda: 2,
            set_device=lambda device: None,
            get_device_name=lambda device: f"Radeon {device[1]}",
            synchronize=self.synchronize,
        )

    def perf_counter(self):
        return self.now

    def manual_seed(self, seed):
        pass

    def device(self, *parts):
        return parts

    def work(self, seconds):
        self.now += seconds

    def queue(self, seconds):
        self.queued += seconds

    def synchronize(self, device):
        self.now, self.queued = self.now + self.queued, 0.0


class Array(list):
    def __sub__(self, other):
        return Array(left - right for left, right in zip(self, other, strict=True))

    def __abs__(self):
        return Array(map(abs, self))

    def max(self):
        return math.nan if any(map(math.isnan, self)) else max(self)


@pytest.fixture
def clock():
    return Machine()


@pytest.fixture
def bench(clock, monkeypatch):
    monkeypatch.setattr(os, "environ", {"MLSTACK_BENCH_DEVICE": "cpu"})
    spec = importlib.util.spec_from_file_location("mlstack_bench", BENCHMARKS / "mlstack_bench.py")
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "torch", None)
    spec.loader.exec_module(module)
    monkeypatch.setitem(sys.modules, "torch", clock)
    module.time = clock
    return module


def messages(capsys):
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith(PREFIX)]
    assert all(len(line.encode()) < 1900 for line in lines)
    return [json.loads(line.removeprefix(PREFIX)) for line in lines]


def trial(capsys, end, *arguments):
    with pytest.raises(SystemExit) as ended:
        end(*arguments)
    assert ended.value.code == 0
    [message] = messages(capsys)
    return message["trial"]


def test_short_calls_are_repeated_and_a_slow_first_call_does_not_count(bench, clock):
    costs = iter([30.0])
    assert bench.timings(lambda: clock.work(next(costs, 1e-4))) == pytest.approx([1e-4] * 7)
    assert 7 * 0.05 <= clock.now - 30 <= 1


def test_a_long_call_is_a_sample_of_its_own(bench, clock):
    costs = iter([9, 9, 1, 2, 3, 4, 5])
    assert bench.timings(lambda: clock.work(next(costs)), 5) == [1, 2, 3, 4, 5]


def test_timings_wait_for_the_gpu_before_and_after(bench, clock):
    os.environ["MLSTACK_BENCH_DEVICE"] = "1"
    assert bench.torch_device() == ("cuda", 1)
    clock.queue(100)
    assert bench.timings(lambda: clock.queue(0.002)) == pytest.approx([0.002] * 7)


@pytest.mark.parametrize(
    ("unit", "value"), [("GB/s", 8), ("GFLOP/s", 8), ("tokens/s", 8e9), ("samples/s", 8e9)]
)
def test_a_rate_is_the_work_in_its_unit_for_each_second(bench, capsys, unit, value):
    bench.rate("copy", unit, 2 * 10**9, [0.25] * 4 + [0.5])
    expected = {"name": "copy", "unit": unit, "lower_is_better": False, "work": 2 * 10**9}
    assert messages(capsys) == [{"measurement": {**expected, "samples": [value] * 4 + [value / 2]}}]


def test_a_latency_is_in_milliseconds_and_starts_its_own_line(bench, capsys):
    print("loading 100%", end="")
    bench.latency("step", [2.5e-9] * 5)
    expected = {"name": "step", "unit": "ms", "lower_is_better": True, "samples": [2.5e-6] * 5}
    assert messages(capsys) == [{"measurement": expected}]


@pytest.mark.parametrize(
    ("unit", "samples"),
    [("TFLOP/s", [1] * 5), ("ms", [1] * 4), ("ms", [1] * 16)]
    + [("MB", [1, 1, 1, 1, bad]) for bad in (0, -1, math.inf, math.nan)],
)
def test_what_the_daemon_would_refuse_is_not_printed(bench, capsys, unit, samples):
    with pytest.raises(ValueError, match="peak"):
        bench.report("peak", unit, samples)
    assert not messages(capsys)


@pytest.mark.parametrize(
    ("asked", "device"), [("cpu", {"name": "CPU", "cpu": True}), ("1", {"name": "Radeon 1"})]
)
def test_a_pass_names_the_device(bench, capsys, asked, device):
    os.environ["MLSTACK_BENCH_DEVICE"] = asked
    with pytest.raises(RuntimeError, match="runs_on"):
        bench.passed("torch")
    bench.torch_device()
    expected = {"outcome": "PROBE_OUTCOME_PASS", "detail": "torch", "device": device}
    assert trial(capsys, bench.passed, "torch") == expected


@pytest.mark.parametrize(
    ("hip", "available", "asked", "message"),
    [(None, True, "0", "not a ROCm"), ("7", False, "0", "cannot see"), ("7", True, "2", "cannot")],
)
def test_a_gpu_that_torch_cannot_use_is_a_failure(bench, clock, hip, available, asked, message):
    os.environ["MLSTACK_BENCH_DEVICE"] = asked
    clock.version.hip, clock.cuda.is_available = hip, lambda: available
    with pytest.raises(SystemExit, match=message):
        bench.torch_device()


def test_a_long_reason_is_cut_to_fit_the_line(bench, capsys):
    skipped = trial(capsys, bench.skipped, "no GPU\n" + "\U0001f4a5" * 5000)
    assert skipped["outcome"] == "PROBE_OUTCOME_SKIPPED"
    assert skipped["detail"].startswith("no GPU\n")
    assert "device" not in skipped


@pytest.mark.parametrize(
    ("result", "expected"), [(103, 100), (math.nan, 100), (math.inf, 100), (100, math.inf)]
)
def test_a_result_that_is_off_ends_the_benchmark(bench, capsys, result, expected):
    bench.compare("sum", Array([1, 101]), Array([0, 100]))
    wrong = trial(capsys, bench.compare, "sum", Array([0, result]), Array([0, expected]))
    assert wrong["outcome"] == "PROBE_OUTCOME_WRONG_RESULT"
    assert wrong["detail"].startswith("sum is off by")


@pytest.mark.parametrize(("visible", "left"), [({}, "1"), ({"HIP_VISIBLE_DEVICES": "2,3"}, "3")])
def test_hiding_the_other_gpus_keeps_the_one_that_was_asked_for(bench, visible, left):
    os.environ.update(visible, MLSTACK_BENCH_DEVICE="1")
    bench.hide_other_gpus()
    bench.hide_other_gpus()
    assert os.environ["HIP_VISIBLE_DEVICES"] == os.environ["CUDA_VISIBLE_DEVICES"] == left
    assert bench.gpu() == 0
