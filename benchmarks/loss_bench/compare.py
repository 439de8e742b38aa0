"""Runs one case: ours first, then each rival, which is timed only if it agrees with ours."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from . import ours
from .cases import Case
from .inputs import Batch, make_batch
from .measure import (
    SLOW_SECONDS,
    Forward,
    Outcome,
    UnavailableError,
    median_seconds,
    run_once,
    watch_for_crowding,
)
from .peers import NAMES, OTHER_SKELETONS, peers_for

OURS = "geoskel_ops"

# These catch a peer that computes something else. They are wide because the peers' own float32 sums are
# rough; the tests hold our kernels to far tighter bounds, against float64.
_VALUE_TOLERANCE = 1e-3
_GRADIENT_TOLERANCE = 1e-2


@dataclass
class Result:
    contender: str
    status: str = "timed"  # or skipped, disagrees, failed
    note: str = ""
    seconds: float | None = None
    calls: int | None = None
    peak_bytes: int | None = None
    value_error: float | None = None
    gradient_error: float | None = None
    crowded: bool = False

    @property
    def is_fault(self) -> bool:
        """A peer that crashes or overflows says nothing about us; one that disagrees might."""
        return self.status == "disagrees" or (self.status == "failed" and self.contender not in NAMES)


def compare(case: Case, device: str, peers: Collection[str], budget: float, max_pairs: float) -> Iterator[Result]:
    batch = make_batch(case.scene, case.shape, case.prediction, device)
    contenders: dict[str, Callable[[Batch], Forward]] = {OURS: partial(ours.plain, case.work)}
    if case.suite == "interfaces":
        contenders |= {name: partial(prepare, case.work) for name, prepare in ours.INTERFACES.items()}
    chosen = {name: each for name, each in peers_for(case.work, device, max_pairs).items() if name in peers}

    expected = None
    for name, prepare in {**contenders, **chosen}.items():
        result = Result(name)
        try:
            forward = prepare(batch)
            crowded = watch_for_crowding()
            outcome = run_once(forward, batch)
            if device == "cuda" or "compile" in name or outcome.seconds < SLOW_SECONDS:
                outcome = run_once(forward, batch)  # A first call counts only if slow and compiling nothing.
                crowded = watch_for_crowding()
            if not all(part is None or part.isfinite().all() for part in (outcome.value, outcome.gradient)):
                raise FloatingPointError("its value or gradient is not finite")
            expected = expected or outcome
            if name not in OTHER_SKELETONS:
                _check(result, outcome, expected, ties=case.prediction == "rounded")
            if result.status == "timed":
                result.seconds, result.calls = median_seconds(forward, batch, budget, outcome.seconds)
                result.crowded = device == "cpu" and crowded()
                result.peak_bytes = None if name == "CuPy" else outcome.peak_bytes  # It has its own pool.
        except UnavailableError as error:
            result.status, result.note = "skipped", str(error)
        except Exception as error:  # One broken peer must not cost the rest of a long run.
            result.status, result.note = "failed", " ".join(f"{type(error).__name__}: {error}".split())[:300]
        yield result
        if expected is None:
            return


def _check(result: Result, outcome: Outcome, expected: Outcome, ties: bool) -> None:
    """Where probabilities tie, minima have many valid gradients, so only the values are compared."""
    result.value_error = _relative_error(outcome.value, expected.value)
    if not result.value_error <= _VALUE_TOLERANCE:
        result.status, result.note = "disagrees", f"its value is off by {result.value_error:.1e}"
    elif expected.gradient is not None and not ties:
        assert outcome.gradient is not None, "it gave no gradient"
        result.gradient_error = _relative_error(outcome.gradient, expected.gradient)
        if not result.gradient_error <= _GRADIENT_TOLERANCE:
            result.status, result.note = "disagrees", f"its gradient is off by {result.gradient_error:.1e}"


def _relative_error(actual: Tensor, expected: Tensor) -> float:
    difference = (actual.double() - expected.double()).norm()
    return float(difference / expected.double().norm().clamp(min=1e-300))
