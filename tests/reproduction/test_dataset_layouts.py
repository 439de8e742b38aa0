import numpy as np
import pytest
from PIL import Image
from reproduction_helpers import write_dataset, write_pairs

from training import datasets
from training.datasets import load_dataset


def names(samples):
    return [sample.name for sample in samples]


@pytest.mark.parametrize(
    ("folders", "options"),
    [
        ("images/train groundTruth/train images/test groundTruth/test", {"variable": "symmetry"}),
        ("train/im train/gt test/im test/gt", {}),
        ("images/train human/train images/val human/test", {"variable": "gt", "prefix": "gt_"}),
        ("images/train human/train images/test human/test", {"variable": "gt", "prefix": "gt_"}),
        ("imgs/train gt/train imgs/test gt/test", {"variable": "sym"}),
        ("train/images train/labels val/images val/labels", {}),
    ],
)
def test_layouts_with_their_own_split(tmp_path, folders, options):
    paths = [tmp_path / folder for folder in folders.split()]
    written = write_pairs(*paths[:2], ["a", "b"], **options) + write_pairs(*paths[2:], ["c"], seed=1, **options)
    dataset = load_dataset(tmp_path)
    assert (names(dataset.train), names(dataset.evaluation), dataset.settings) == (["a", "b"], ["c"], {})
    np.testing.assert_equal(dataset.train + dataset.evaluation, written)


def test_sym_pascal_has_its_own_area_and_loses_its_repeated_image(tmp_path):
    ids = ["2007_005264", "2008_000001"]
    write_pairs(tmp_path / "images/train", tmp_path / "groundTruth/train", ids, variable="skeleton")
    write_pairs(tmp_path / "images/test", tmp_path / "groundTruth/test", ids[:1], variable="symmetry")
    dataset = load_dataset(tmp_path)
    assert (names(dataset.train), dataset.settings) == (ids[1:], {"pixels": 180_000})
    assert ids[0] in dataset.description


@pytest.mark.parametrize("folders", ["train gt", "img_train_shape img_train_skeletons", "img_train_shape img_train2"])
def test_pixel_skelneton_uses_the_authors_list_if_it_is_there(tmp_path, folders):
    write_pairs(*(tmp_path / folder for folder in folders.split()), list("abcdef"))
    assert len(load_dataset(tmp_path).evaluation) == 2
    (tmp_path / "paper_val_402.txt").write_text("e.png\n")
    assert names(load_dataset(tmp_path).evaluation) == ["e"]


def test_own_folders_with_a_list_as_people_save_it(tmp_path):
    write_pairs(tmp_path / "in", tmp_path / "out", ["a b", "v1.2", "café", "d"])
    for stray in (".DS_Store", "._d.png", "Thumbs.db"):
        (tmp_path / "in" / stray).write_bytes(b"\0")
    (tmp_path / "list.txt").write_bytes("\ufeffin/a b.PNG\r\nv1.2 \r\n\r\ncafe\u0301\r\n".encode())
    dataset = load_dataset(tmp_path / "in", tmp_path / "out", tmp_path / "list.txt")
    assert (names(dataset.train), names(dataset.evaluation)) == (["d"], ["a b", "café", "v1.2"])


def test_the_seeded_split_never_changes(tmp_path):
    assert names(load_dataset(write_dataset(tmp_path)).evaluation) == ["s2", "s8"]


def test_one_message_names_every_bad_file(tmp_path):
    write_dataset(tmp_path)
    (tmp_path / "labels/s0.png").unlink()
    (tmp_path / "images/s1.png").unlink()
    (tmp_path / "images/s2.png").write_bytes((tmp_path / "images/s2.png").read_bytes()[:100])
    Image.new("L", (5, 7)).save(tmp_path / "labels/s3.png")
    expected = r"(?s)4 files.*s0.png: no label.*s1.png: no image.*s2.png: .*s3.png: is 5 wide and 7 high"
    with pytest.raises(ValueError, match=expected):
        load_dataset(tmp_path)


@pytest.mark.parametrize(("listed", "message"), [("s1\ntypo", "typo: listed in"), ("", "names 0 of 3")])
def test_bad_split_lists(tmp_path, listed, message):
    (write_dataset(tmp_path, 3) / "list.txt").write_text(listed)
    with pytest.raises(ValueError, match=message):
        load_dataset(tmp_path, split=tmp_path / "list.txt")


def test_unusable_data_sets(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="no such folder"):
        load_dataset(tmp_path / "missing")
    with pytest.raises(ValueError, match="not a layout"):
        load_dataset(tmp_path)
    with pytest.raises(ValueError, match="from only 1"):
        load_dataset(write_dataset(tmp_path, 1))
    monkeypatch.setattr(datasets, "MAX_PIXELS", 64 * 64 - 1)
    with pytest.raises(ValueError, match=r"s0\.png.*past the limit"):
        load_dataset(tmp_path)
