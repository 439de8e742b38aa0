"""Scores a stream of pairs on several threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import torch

from geoskel_ops.metrics.inputs import MAX_PIXELS, Map, to_array


class PairError(ValueError):
    """A pair that cannot be scored, with its place in the data set."""

    def __init__(self, index: int, reason: str) -> None:
        super().__init__(index, reason)
        self.index, self.reason = index, reason

    def __str__(self) -> str:
        return f"pair {self.index}: {self.reason}"


def score_each[Score](pairs: Iterable[tuple[Map, Map]], score: Callable[[Map, Map], Score]) -> list[Score]:
    """The scores, in order. Unlike `Executor.map`, it holds only a few pairs at a time."""

    def score_pair(index: int, prediction: np.ndarray, truth: np.ndarray) -> Score:
        with numbering(index):
            return score(prediction, truth)

    workers = torch.get_num_threads()
    scores: list[Score] = []
    pending: deque[Future[Score]] = deque()
    pool = ThreadPoolExecutor(workers, initializer=_run_kernels_serially)
    try:
        for index, (prediction, truth) in enumerate(pairs):
            # Copied, because a generator may refill its buffer while a thread reads it.
            with numbering(index):
                pair = to_array(prediction, "prediction").copy(), to_array(truth, "truth", max_axes=3).copy()
            pending.append(pool.submit(score_pair, index, *pair))
            # Large maps get fewer threads, so that memory stays near that of one map at the limit.
            while len(pending) > min(4 * workers, MAX_PIXELS // pair[0].size - 1):
                scores.append(pending.popleft().result())
        scores.extend(future.result() for future in pending)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(workers)  # The workers' setting also became the default for new threads.
    if not scores:
        raise ValueError("there are no pairs to evaluate")
    return scores


def _run_kernels_serially() -> None:
    """Otherwise every worker would start a full team of OpenMP threads of its own."""
    torch.get_num_threads()  # A thread's first call applies the default, so it must not come later.
    torch.set_num_threads(1)


@contextmanager
def numbering(index: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise PairError(index, str(error)) from error
