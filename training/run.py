"""One run, from its data to its reports."""

import logging
from contextlib import nullcontext
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import torch

from geoskel_ops.files import Conventions
from geoskel_ops.wording import counted
from models import GeoSkeletonNet, Model, StagedUNet
from models.backbones import HUB, RANDOM
from training.batches import Batches
from training.checkpoints import encode_checkpoint, load_checkpoint, restore_model, save_checkpoint
from training.datasets import Dataset, Sample, load_dataset, split_off
from training.generated import generate_dataset
from training.inference import Predictor, inference_settings, require_network_size
from training.loop import Progress, Trainer
from training.recipes import Recipe, Sources, flag, make_recipe
from training.run_folder import RunFolder, headline
from training.runtime import Runtime, one_thread
from training.saved_settings import find_difference
from training.scoring import choose_threshold, score

logger = logging.getLogger(__name__)

_THRESHOLD_IMAGES = 64


class Run:
    """The data and settings of a run, read and checked before anything is written."""

    def __init__(self, settings: dict[str, Any], runtime: Runtime) -> None:
        """`settings` holds fields of `Sources`, `Conventions` and `Recipe`; the rest take the recipe's defaults."""
        changes = dict(settings)
        self.sources, self.conventions = Sources(**_take(Sources, changes)), Conventions(**_take(Conventions, changes))
        self.runtime = runtime
        recipe = make_recipe(generated=self.sources.data is None, **changes)
        if recipe.batch_size < runtime.processes:
            raise ValueError(f"--batch-size {recipe.batch_size} cannot feed {runtime.processes} processes")
        if recipe.arch == "unet2stage" and (self.sources.weights != HUB or recipe.backbone != Recipe.backbone):
            raise ValueError("--backbone and --weights apply only to --arch geoskeletonnet")

        self.dataset = dataset = self._load(recipe)
        if recipe.pixels and "pixels" not in changes:
            recipe = replace(recipe, **dataset.settings)
        # The images that are scored must not choose the weights, unless a paper's did or --holdout 0 asks for it.
        may_choose = dataset.evaluation_is_validation or ("holdout" in changes and not dataset.evaluation_is_test)
        if recipe.keep_best and not recipe.holdout and not may_choose:
            recipe = replace(recipe, holdout=0.1) if len(dataset.train) > 1 else replace(recipe, keep_best=False)
        self.conventions = replace(self.conventions, white=dataset.white)
        self.recipe = recipe

        self.train = dataset.train
        self.held_out: list[Sample] = []
        if recipe.holdout:
            self.train, self.held_out = split_off(dataset.train, recipe.holdout)
        if not any(sample.label.any() for sample in self.train):
            raise ValueError("every training label is empty: the pixels to be found must be non-zero")
        for sample in dataset.train + dataset.evaluation:
            require_network_size(sample.name, sample.image.shape, recipe.pixels, recipe.test_scales)
        self.batches = Batches(self.train, recipe, runtime.device)
        validation = self.held_out or (dataset.evaluation if recipe.keep_best else [])
        plain = replace(recipe, scales=(1.0,), views="none", shift=False, trim=False, jitter=0.0)
        self.validation = Batches(validation, plain, runtime.device) if validation else None

    @property
    def settings(self) -> dict[str, Any]:
        parts = asdict(self.sources) | asdict(self.conventions) | asdict(self.recipe)
        return parts | {"fingerprint": self.dataset.fingerprint()}

    def reseed(self, seed: int) -> None:
        self.recipe = self.batches.recipe = replace(self.recipe, seed=seed)

    def new_model(self) -> Model:
        recipe = self.recipe
        torch.manual_seed(recipe.seed)
        if recipe.arch == "unet2stage":
            colour = recipe.protocol == "segmentation"
            alike = {name: getattr(recipe, name) for name in ("width", "input_scale", "levels", "stride", "distances")}
            return StagedUNet(recipe.recipe, colour=colour, **alike)
        return GeoSkeletonNet(recipe.recipe, recipe.width, recipe.backbone, self.sources.weights)

    def complete(self, model: Model, progress: Progress, folder: RunFolder, save_every: float) -> None:
        with (
            folder.logging() if self.runtime.is_main else nullcontext(),
            one_thread() if self.sources.data is None else nullcontext(),
        ):
            self._train_stages(model, progress, folder, save_every)

    def _train_stages(self, model: Model, progress: Progress, folder: RunFolder, save_every: float) -> None:
        recipe, runtime = self.recipe, self.runtime
        inference = inference_settings(recipe)
        settings = folder.read_settings() if runtime.is_main else None

        def save() -> None:
            save_checkpoint(folder.checkpoint, model, inference, vars(progress), settings=settings)

        self._log_start(progress)
        while progress.stage < recipe.stages:
            if isinstance(model, StagedUNet) and len(model.stages) == progress.stage:
                torch.manual_seed(recipe.seed + 2**16 * progress.stage)
                model.add_stage()
            stage = recipe.stage(progress.stage)
            trainer = Trainer(model, stage, self.batches, runtime, progress)
            logger.info("Stage %d: %s of %s", progress.stage + 1, counted(trainer.updates, "update"), stage.loss)
            trainer.fit(self.validation, save, save_every)
            if not runtime.is_main:
                progress = progress.next_stage({})
                continue

            predictor = self.calibrate(model)
            inference["threshold"] = predictor.threshold
            evaluation = score(predictor, self.dataset.evaluation)
            logger.info("Stage %d: %s", progress.stage + 1, headline(evaluation.scores))
            progress = progress.next_stage(evaluation.scores | self._scores_as_in_paper(predictor))
            if progress.stage == recipe.stages:
                metrics = self._metrics(predictor, progress)
                folder.write_reports(predictor, self.dataset.evaluation, evaluation, progress.history, metrics)
                logger.info("Trained for %.0f s. The results are in %s", progress.seconds, folder.path)
            save()

    def calibrate(self, model: Model) -> Predictor:
        """The recipe's predictor, with a threshold that no evaluation image had a say in."""
        predictor = Predictor(model, self.runtime, **inference_settings(self.recipe))
        if self.recipe.threshold is not None:
            return predictor
        spread = self.train[:: max(len(self.train) // _THRESHOLD_IMAGES, 1)]
        return replace(predictor, threshold=choose_threshold(predictor, self.held_out or spread))

    def _scores_as_in_paper(self, predictor: Predictor) -> dict[str, Any]:
        """The U-Net paper's figures fit a sample of all labelled images: see docs/reproduction.md."""
        dataset, is_papers_net = self.dataset, (self.recipe.arch, self.recipe.recipe) == ("unet2stage", "paper")
        if not (is_papers_net and self.sources.data and dataset.evaluation_is_validation):
            return {}
        scores = score(predictor, dataset.train + dataset.evaluation).scores
        logger.info("With the training images, which flatter it: %s", headline(scores))
        return {"with_training_images": scores}

    def _metrics(self, predictor: Predictor, progress: Progress) -> dict[str, Any]:
        metrics: dict[str, Any] = progress.scores[-1] | {"threshold": predictor.threshold}
        single = predictor.single_view()
        if single != predictor:
            metrics["single_view"] = score(single, self.dataset.evaluation).scores
            logger.info("Single view: %s", headline(metrics["single_view"]))
        return metrics | {
            "stages": progress.scores,
            "training_seconds": progress.seconds,
            "hardware": str(self.runtime),
        }

    def _load(self, recipe: Recipe) -> Dataset:
        data, labels, split = (
            None if name is None else Path(str(name))
            for name in (self.sources.data, self.sources.labels, self.sources.split)
        )
        if data is not None:
            return load_dataset(data, labels, split, self.conventions, shapes=recipe.protocol == "shapes")
        if labels or split or {"images", "labels"} & set(self.conventions.invert):
            raise ValueError("--labels, --split and --invert need --data")
        return generate_dataset(coloured=recipe.arch == "geoskeletonnet")

    def _log_start(self, progress: Progress) -> None:
        counts = len(self.train), len(self.held_out), len(self.dataset.evaluation)
        logger.info("Training %s (%s recipe) on %s", self.recipe.arch, self.recipe.recipe, self.runtime)
        logger.info("Data: %s", self.dataset.description)
        logger.info("Images: %d for training, %d held out from it, %d for evaluation", *counts)
        if self.sources.weights == RANDOM:
            logger.info("The backbone starts from random weights, as asked")
        if progress.stage == self.recipe.stages:
            logger.info("The run has already finished: %s", headline(progress.scores[-1]))
        elif progress.stage or progress.update:
            logger.info("Resuming stage %d after update %d", progress.stage + 1, progress.update)


def start(settings: dict[str, Any], folder: RunFolder, runtime: Runtime, save_every: float, overwrite: bool) -> None:
    if runtime.from_main(taken := [path.name for path in folder.contents()]) and not overwrite:
        raise ValueError(
            f"{folder.path} already holds {', '.join(taken) or 'a run'}: pass --resume to carry that run on, "
            "--overwrite to replace it, or another --out"
        )
    run = Run(settings, runtime)
    model, progress = run.new_model(), Progress()
    if runtime.is_main:
        saved = run.settings
        checkpoint = encode_checkpoint(model, inference_settings(run.recipe), vars(progress), settings=saved)
        folder.start(saved, checkpoint, [sample.name for sample in run.dataset.evaluation])
    run.complete(model, progress, folder, save_every)


def resume(settings: dict[str, Any], folder: RunFolder, runtime: Runtime, save_every: float) -> None:
    """`settings` may repeat the run's own. The data may have moved, but must not have changed."""
    saved = runtime.from_main(folder.read_settings() if runtime.is_main else None)
    for name, value in settings.items():
        if name not in vars(Sources()) and value != saved[name]:
            raise ValueError(f"cannot resume with {flag(name)} {value}: the run began with {saved[name]}")
    exists = runtime.is_main and folder.checkpoint.exists()  # A kill may have come before the first one.
    checkpoint = runtime.from_main(load_checkpoint(folder.checkpoint) if exists else None)
    if checkpoint and (differing := find_difference(checkpoint, saved)):
        raise ValueError(
            f"{folder.checkpoint}: not from the run that {folder.settings.name} describes: their {differing} differs"
        )
    fingerprint = saved.pop("fingerprint")
    try:
        Recipe(**_take(Recipe, dict(saved)))
    except TypeError as error:
        raise ValueError(f"{folder.settings}: a setting has the wrong type ({error})") from error
    run = Run(saved | settings, runtime)
    if run.dataset.fingerprint() != fingerprint:
        raise ValueError(f"cannot resume {folder.path}: its data has changed since the run began")
    model = restore_model(checkpoint) if checkpoint else run.new_model()
    progress = Progress(**checkpoint["progress"]) if checkpoint else Progress()
    run.complete(model, progress, folder, save_every)


def _take(kind: type, settings: dict[str, Any]) -> dict[str, Any]:
    """Removes and returns those that are fields of the dataclass `kind`."""
    return {field.name: settings.pop(field.name) for field in fields(kind) if field.name in settings}
