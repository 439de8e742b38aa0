"""The one training loop, for every architecture, recipe and stage."""

import copy
import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from tqdm import tqdm

from training.batches import Batch, Batches
from training.memory import keep_freed_memory
from training.objective import Objective
from training.optimizers import make_optimizer
from training.recipes import Recipe
from training.runtime import PRECISIONS, Runtime

logger = logging.getLogger(__name__)

_GPU_UPDATES_PER_CHECK = 25  # Reading the loss makes the host wait for the device.
_CURVE_POINTS, _VALIDATIONS = 100, 10
_WARM_UP_SHARE = 0.1


class DivergedError(ValueError):
    pass


@dataclass
class Progress:
    """Everything besides the weights that a run needs to carry on."""

    stage: int = 0
    update: int = 0
    seconds: float = 0.0
    optimizer: dict[str, Any] | None = None
    scaler: dict[str, Any] | None = None
    best_loss: float = math.inf
    best_weights: dict[str, Tensor] | None = None
    mean_weights: dict[str, Tensor] | None = None
    history: list[dict[str, Any]] = field(default_factory=list)  # Points of the learning curves.
    scores: list[dict[str, Any]] = field(default_factory=list)  # One for each finished stage.

    def next_stage(self, scores: dict[str, Any]) -> Progress:
        return Progress(self.stage + 1, seconds=self.seconds, history=self.history, scores=[*self.scores, scores])


class Trainer:
    """Trains one stage, from where `progress` stands."""

    def __init__(
        self, model: nn.Module, recipe: Recipe, batches: Batches, runtime: Runtime, progress: Progress
    ) -> None:
        self.model, self.recipe, self.batches = model, recipe, batches
        self.runtime, self.progress = runtime, progress
        self.updates = recipe.updates(batches.per_epoch)
        self.early_objective, self.objective = recipe.objective(), recipe.objective(late=True)

        for layer in model.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = recipe.momentum(self.updates)
        runtime.place(model)
        if runtime.device.type == "cpu":
            keep_freed_memory()
        self.optimizer = make_optimizer(model, recipe, PRECISIONS[runtime.precision])
        self.scaler = torch.amp.GradScaler(runtime.device.type, enabled=runtime.precision == "float16")
        if progress.optimizer:
            self.optimizer.load_state_dict(progress.optimizer)
        if progress.scaler:
            self.scaler.load_state_dict(progress.scaler)

        self.parallel = DistributedDataParallel(model) if runtime.distributed else None
        self.forward: Callable[..., Tensor] = self.parallel or model
        if runtime.compile:
            # A CUDA graph reuses its gradients' memory, which accumulation and DDP hold on to.
            graphs = runtime.device.type == "cuda" and recipe.accumulate == 1 and self.parallel is None
            torch.compiler.reset()  # Earlier stages' graphs would use up the limit on recompiling.
            # The nets are channels-last already, and on a CPU Inductor's own layout pass fails once sizes vary.
            options = {"triton.cudagraphs": graphs, "layout_optimization": runtime.device.type != "cpu"}
            self.forward = torch.compile(self.forward, options={**options})
        # cuDNN's search pays for itself only where few sizes recur.
        torch.backends.cudnn.benchmark = len(np.unique(batches.canvases, axis=0)) == 1

    def step(self) -> Tensor:
        """Makes one update and returns this process's part of its loss, without waiting for the device."""
        recipe, runtime, progress = self.recipe, self.runtime, self.progress
        rate = _one_cycle(progress.update, self.updates) if recipe.schedule == "one-cycle" else 1.0
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak_lr"] * rate
        self.optimizer.zero_grad()
        objective = self.early_objective if 2 * progress.update < self.updates else self.objective
        losses = []
        for part in range(recipe.accumulate):
            number = progress.update * recipe.accumulate + part
            batch = self.batches.get(progress.stage, number, slice(runtime.rank, None, runtime.processes))
            with self.parallel.no_sync() if self.parallel and part + 1 < recipe.accumulate else nullcontext():
                loss = self._losses(self.forward, objective, batch).sum() / (recipe.batch_size * recipe.accumulate)
                # DDP averages the processes' gradients, and these parts must add up.
                self.scaler.scale(loss * runtime.processes).backward()
            losses.append(loss.detach())
        self.scaler.step(self.optimizer)
        self.scaler.update()
        progress.update += 1
        self._average_weights()
        return sum(losses[1:], losses[0])

    def fit(
        self,
        validation: Batches | None = None,
        save: Callable[[], None] | None = None,
        save_every: float = 60,
    ) -> None:
        """Calls `save` every `save_every` seconds, at the end and on Ctrl-C, if the weights are sound."""
        progress, runtime = self.progress, self.runtime
        check_every = _GPU_UPDATES_PER_CHECK if runtime.device.type == "cuda" else 1
        record_every = check_every * math.ceil(self.updates / _CURVE_POINTS / check_every)
        epoch = math.ceil(self.batches.per_epoch / self.recipe.accumulate)
        validate_every = epoch if self.recipe.keep_best else math.ceil(self.updates / _VALIDATIONS)
        title = f"stage {progress.stage + 1}"
        bar = tqdm(desc=title, total=self.updates, initial=progress.update, disable=not runtime.is_main)
        bar.mininterval = 0.2 if bar.disable or bar.fp.isatty() else 10

        self.model.train()
        unchecked: list[Tensor] = []
        unrecorded: list[float] = []
        checked_at = saved_at = time.monotonic()
        with bar, _deferred_interrupts() as interrupted:
            while progress.update < self.updates:
                unchecked.append(self.step())
                bar.update()
                last = progress.update == self.updates
                if validation and runtime.is_main and (last or progress.update % validate_every == 0):
                    self._validate(validation)
                if progress.update % check_every and not last:
                    continue

                # All processes learn here, together, whether to stop.
                loss = torch.stack(unchecked).mean()
                mean_loss, stop = runtime.total(torch.stack([loss, loss.new_tensor(interrupted.is_set())])).tolist()
                self._require(math.isfinite(mean_loss), f"the loss became {mean_loss}")
                unchecked.clear()
                unrecorded.append(mean_loss)
                if last or progress.update % record_every == 0:
                    self._record("loss", float(np.mean(unrecorded)))
                    bar.set_postfix(loss=np.mean(unrecorded), refresh=False)
                    unrecorded.clear()

                now = time.monotonic()
                progress.seconds, checked_at = progress.seconds + now - checked_at, now
                if save and runtime.is_main and (last or stop or now - saved_at >= save_every):
                    self._check_weights()
                    progress.optimizer, progress.scaler = (
                        self.optimizer.state_dict(),
                        self.scaler.state_dict(),
                    )
                    save()
                    saved_at = time.monotonic()
                if stop:
                    raise KeyboardInterrupt
        if weights := progress.best_weights or progress.mean_weights:
            self.model.load_state_dict(weights)

    def _average_weights(self) -> None:
        count = self.progress.update - self.updates + round(self.recipe.average * self.updates)
        if count < 1:
            return
        weights = self.model.state_dict()
        mean = self.progress.mean_weights = self.progress.mean_weights or copy.deepcopy(weights)
        for name, x in weights.items():
            mean[name] = mean[name].to(x.device).lerp_(x, 1 / count) if x.is_floating_point() else x

    def _losses(self, forward: Callable[..., Tensor], objective: Objective, batch: Batch) -> Tensor:
        with self.runtime.autocast():
            logits = forward(batch.image)
        return objective(logits, batch.label, batch.mask)

    @torch.no_grad()
    def _evaluate(self, batches: list[Batch]) -> float:
        self.model.eval()
        loss = torch.cat([self._losses(self.model, self.objective, batch) for batch in batches]).mean().item()
        self.model.train()
        return loss

    def _validate(self, validation: Batches) -> None:
        loss = self._evaluate(validation.each_once())
        self._require(math.isfinite(loss), f"the validation loss became {loss}")
        self._record("validation_loss", loss)
        if self.recipe.keep_best and loss < self.progress.best_loss:
            self.progress.best_loss = loss
            self.progress.best_weights = {name: x.clone() for name, x in self.model.state_dict().items()}

    def _check_weights(self) -> None:
        """The last loss was computed before the last update, so it cannot vouch for these weights."""
        finite = all(tensor.isfinite().all() for tensor in self.model.state_dict().values())
        probe = self.batches.get(0, 0, slice(1))
        self._require(finite and math.isfinite(self._evaluate([probe])), "the weights overflowed")

    def _require(self, healthy: bool, symptom: str) -> None:
        if not healthy:
            raise DivergedError(
                f"training diverged: {symptom} by update {self.progress.update} of stage "
                f"{self.progress.stage + 1}. The last good checkpoint is kept; try a lower --lr"
            )

    def _record(self, name: str, value: float) -> None:
        stage, update = self.progress.stage + 1, self.progress.update
        self.progress.history.append({"stage": stage, "update": update, name: value})
        logger.debug("stage %d, update %d: %s %.5g", stage, update, name, value)


def _one_cycle(update: int, updates: int) -> float:
    position = (update + 0.5) / updates
    if position < _WARM_UP_SHARE:
        return position / _WARM_UP_SHARE
    return (1 + math.cos(math.pi * (position - _WARM_UP_SHARE) / (1 - _WARM_UP_SHARE))) / 2


@contextmanager
def _deferred_interrupts() -> Iterator[threading.Event]:
    """Ctrl-C and SIGTERM only set the event, so that the update under way ends and can be saved."""
    interrupted = threading.Event()

    def defer(*_: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A second Ctrl-C does not wait.

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, defer) for number in numbers}
    try:
        yield interrupted
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if interrupted.is_set():
        raise KeyboardInterrupt
