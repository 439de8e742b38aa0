from collections import Counter

import numpy as np
import pytest
import torch
from scipy import ndimage
from skimage.morphology import thin

from training.batches import Batches
from training.datasets import Sample
from training.generated import generate_sample
from training.recipes import Recipe, make_recipe

CPU = torch.device("cpu")


def noise(height, width, seed=0):
    image = np.random.default_rng(seed).integers(1, 256, (height, width, 3), np.uint8)
    return Sample("noise", image, image[..., 0] > 200)


def unpadded(batches, count):
    """Each copy of the first `count` batches as (H, W, 4)."""
    for number in range(count):
        for image, label, mask in zip(*batches.get(0, number), strict=True):
            pixels = torch.cat([(255 * image).round(), label]).to(torch.uint8)
            assert not (pixels * ~mask).any()
            height, width = mask[0, :, 0].sum(), mask[0, 0].sum()
            assert mask.sum() == height * width
            yield pixels[:, :height, :width].permute(1, 2, 0).numpy()


def key(pixels):
    return pixels.shape, pixels.tobytes()


def test_an_epoch_is_the_papers_four_turns_times_three_flips():
    samples = [noise(70, 33), noise(5, 100, seed=1), noise(1, 9, seed=2)]
    batches = Batches(samples, Recipe(views="paper", batch_size=4), CPU)
    turned = [np.rot90(np.dstack(sample[1:3]), k) for sample in samples for k in range(4)]
    expected = Counter(key(copy) for x in turned for copy in (x, np.fliplr(x), np.flipud(x)))
    assert Counter(key(pixels) for pixels in unpadded(batches, batches.per_epoch)) == expected


def test_shifts_move_the_whole_shape_with_its_label():
    sample = generate_sample("shape", np.random.default_rng(0), coloured=False)
    whole, corners = np.dstack(sample[1:3]), set()
    for pixels in unpadded(Batches([sample], Recipe(shift=True, batch_size=8), CPU), 2):
        box, original_box = (ndimage.find_objects(x.any(axis=2).astype(int))[0] for x in (pixels, whole))
        assert pixels.shape == whole.shape
        np.testing.assert_equal(pixels[box], whole[original_box])
        corners.add((box[0].start, box[1].start))
    assert len(corners) > 8


def test_trimming_keeps_the_whole_shape_in_the_smallest_canvas():
    image = np.zeros((256, 256, 3), np.uint8)
    image[100:170, 30:50] = noise(70, 20).image
    sample = Sample("shape", image, image[..., 0] > 200)
    for pixels in unpadded(Batches([sample], Recipe(trim=True, batch_size=4), CPU), 1):
        assert pixels.shape[:2] == (96, 64)
        (box,) = ndimage.find_objects(pixels.any(axis=2).astype(int))
        np.testing.assert_equal(pixels[box], np.dstack(sample[1:3])[100:170, 30:50])


def test_crops_reach_every_position():
    sample = noise(12, 11)
    whole = np.dstack(sample[1:3])
    crops = {key(pixels) for pixels in unpadded(Batches([sample], Recipe(crop=10, batch_size=64), CPU), 1)}
    assert crops == {key(whole[top : top + 10, left : left + 10]) for top in range(3) for left in range(2)}


@pytest.mark.parametrize(("pixels", "shape"), [(800, (20, 40)), (20_000, (100, 200))])
def test_normalised_labels_are_thin_and_unbroken(pixels, shape):
    label = np.zeros((64, 128), bool)
    label[np.arange(10, 50), np.arange(30, 70)] = True
    batches = Batches([noise(64, 128)._replace(label=label)], Recipe(pixels=pixels, batch_size=1), CPU)
    (copy,) = unpadded(batches, 1)
    assert copy.shape[:2] == shape
    assert ndimage.label(copy[..., 3], np.ones((3, 3)))[1] == 1
    np.testing.assert_equal(thin(copy[..., 3]), copy[..., 3] != 0)


def test_a_batch_depends_only_on_its_number_and_shares_add_up():
    samples, recipe = (
        [noise(70, 60, seed) for seed in range(5)],
        make_recipe("geoskeletonnet", "best", pixels=0),
    )
    first, second = Batches(samples, recipe, CPU), Batches(samples, recipe, CPU)
    first.get(0, 99)
    whole = first.get(1, 40)
    torch.testing.assert_close(second.get(1, 40, slice(1, None, 3)), [x[1::3] for x in whole], rtol=0, atol=0)
    assert not (whole.image * ~whole.mask).any()


def test_an_oversized_batch_is_refused_with_a_remedy():
    with pytest.raises(ValueError, match="--crop"):
        Batches([noise(1024, 1024)], Recipe(batch_size=17), CPU)
