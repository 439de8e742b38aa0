"""Times a training update beside plain float32 PyTorch, data loading, and predict.py.

    python benchmarks/training_speed.py --arch unet2stage --data PIXEL-SKELNETON
    python benchmarks/training_speed.py --arch geoskeletonnet --data SK-LARGE

It takes train.py's settings. Our update includes making its batch and the loss's distance transform; the
plain one is handed both for free. Where ours is compiled, it is also timed without.
"""

import argparse
import copy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
from torch.nn import functional as F

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))  # models/ and training/ are not installed.

from geoskel_ops import distance_transform
from models import Model, StagedUNet
from training.batches import Batch
from training.checkpoints import save_checkpoint
from training.command_line import add_hardware, add_settings, exit_status, given_settings
from training.inference import inference_settings
from training.loop import Progress, Trainer
from training.pictures import encode_png
from training.recipes import Recipe
from training.run import Run
from training.runtime import Runtime

H100_TARGETS = {"unet2stage": "14 ms, and 4x plain", "geoskeletonnet": "6 ms"}


def milliseconds(work: Callable[[int], object], count: int, device: torch.device) -> float:
    """The mean over `count` calls, after the same calls have warmed up every size that they meet."""
    on_gpu = device.type == "cuda"
    for _ in range(4 if on_gpu else 2):  # A CUDA graph is compiled, run once and recorded before it replays.
        start = time.perf_counter()
        for number in range(count):
            work(number)
        if on_gpu:
            torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start) / count


def time_ours(run: Run, runtime: Runtime, model: Model, stage: int, count: int) -> float:
    trainer = Trainer(model.train(), run.recipe.stage(stage), run.batches, runtime, Progress())

    def update(number: int) -> None:
        trainer.progress.update = number
        trainer.step()

    return milliseconds(update, count, run.runtime.device)


def time_plain(run: Run, model: Model, count: int) -> float:
    """The same net and batches in eager float32, with PyTorch's default layout, settings and Adam."""
    model.to(run.runtime.device).train()
    optimizer = torch.optim.Adam(model.parameters(), run.recipe.lr)
    parts = run.recipe.accumulate
    batches = [run.batches.get(0, number) for number in range(count * parts)]
    prepared = [(b.image.contiguous(), b.label.float(), pixel_weights(b, run.recipe)) for b in batches]

    def update(number: int) -> None:
        optimizer.zero_grad()
        for image, label, weight in prepared[number * parts : (number + 1) * parts]:
            F.binary_cross_entropy_with_logits(model(image), label, weight).backward()
        optimizer.step()

    return milliseconds(update, count, run.runtime.device)


def pixel_weights(batch: Batch, recipe: Recipe) -> torch.Tensor:
    if recipe.arch == "unet2stage":
        return torch.where(batch.label, recipe.positive_weight, 1.0)
    share = batch.label.float().mean()
    distance = distance_transform(batch.label).nan_to_num(posinf=0)
    return torch.where(batch.label, 1 - share, share * distance**recipe.gamma) * batch.mask


def time_predict(run: Run, model: Model, count: int) -> tuple[float, float]:
    """The whole command's seconds for one image, and its milliseconds for each further one."""
    samples = run.dataset.evaluation[: count + 1]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_checkpoint(folder / "checkpoint.pt", model, inference_settings(run.recipe), {})
        images = [folder / f"{number}.png" for number in range(len(samples))]
        for path, sample in zip(images, samples, strict=True):
            path.write_bytes(encode_png(sample.image))
        command = [sys.executable, Path(__file__).parents[1] / "predict.py", "--out", folder, "--overwrite"]
        command += ["--device", str(run.runtime.device), "--precision", run.runtime.precision, folder]
        times = []
        for some in (images[:1], images):
            start = time.perf_counter()
            subprocess.run([*map(str, command), *some], check=True, capture_output=True)
            times.append(time.perf_counter() - start)
    return times[0], 1000 * (times[1] - times[0]) / max(len(images) - 1, 1)


def benchmark(arguments: argparse.Namespace) -> None:
    runtime = Runtime.choose(arguments.device, arguments.precision, arguments.compile)
    on_gpu = runtime.device.type == "cuda"
    count = arguments.updates or (200 if on_gpu else 2)
    start = time.perf_counter()
    run = Run({"arch": "unet2stage"} | given_settings(arguments), runtime)
    loading = time.perf_counter() - start
    recipe, model = run.recipe, run.new_model()

    images = len(run.dataset.train) + len(run.dataset.evaluation)
    print(f"{recipe.arch}, {recipe.recipe} recipe, batches of {recipe.accumulate} x {recipe.batch_size}, {runtime}")
    print(f"reading, checking and resizing {images} images: {loading:.1f} s")
    print(f"making a batch: {milliseconds(lambda n: run.batches.get(0, n), 50, runtime.device):.2f} ms")
    plain = time_plain(run, copy.deepcopy(model), count)
    print(f"update, plain float32: {plain:.1f} ms")
    for stage in range(recipe.stages):
        if stage and isinstance(model, StagedUNet):
            model.add_stage()
        # Compiling can lose: it makes the backward pass of a bilinear upsampling add atomically.
        for compiled in (False, True) if runtime.compile else (False,):
            ours = time_ours(run, replace(runtime, compile=compiled), model, stage, count)
            title = f"update, stage {stage + 1}, {'--compile' if compiled else '--no-compile'}"
            print(f"{title}: {ours:.1f} ms" + f", {plain / ours:.2f}x plain" * (stage == 0))
    if on_gpu and recipe.recipe == "paper":
        print(f"target on one H100: {H100_TARGETS[recipe.arch]}")
    first, further = time_predict(run, model, arguments.images)
    print(f"predict.py: {first:.1f} s for one image, {further:.0f} ms for each further one")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "training_speed", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--updates", type=int, help="how many to time (default: 200 on a GPU, else 2)")
    parser.add_argument("--images", type=int, default=60, help="how many predict.py is timed on")
    add_settings(parser)
    add_hardware(parser, compiles=True)
    return parser.parse_args()


if __name__ == "__main__":
    sys.exit(exit_status("training_speed", lambda: benchmark(parse())))
