import numpy as np
import pytest
from PIL import Image
from reproduction_helpers import write_dataset, write_pairs

from geoskel_ops.files import Conventions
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
        ("Train/Images Train/Masks Test/Images Test/Masks", {}),
        ("images/train masks/train images/valid masks/valid", {}),
        ("images/training annotations/training images/validation annotations/validation", {}),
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


def test_own_folders_are_not_pixel_skelneton_for_being_called_train(tmp_path):
    write_pairs(tmp_path / "train", tmp_path / "train_masks", list("abcdef"))
    for dataset in load_dataset(tmp_path), load_dataset(tmp_path / "train", tmp_path / "train_masks"):
        assert (len(dataset.evaluation), dataset.evaluation_is_validation) == (1, False)


def test_own_folders_with_a_list_as_people_save_it(tmp_path):
    write_pairs(tmp_path / "in", tmp_path / "out", ["a b", "v1.2", "café", "d"])
    for stray in (".DS_Store", "._d.png", "Thumbs.db"):
        (tmp_path / "in" / stray).write_bytes(b"\0")
    (tmp_path / "list.txt").write_bytes("\ufeffin/a b.PNG\r\nv1.2 \r\n\r\ncafe\u0301\r\n".encode())
    dataset = load_dataset(tmp_path / "in", tmp_path / "out", tmp_path / "list.txt")
    assert (names(dataset.train), names(dataset.evaluation)) == (["d"], ["a b", "café", "v1.2"])


def test_drive_is_labelled_by_its_first_observer_and_never_by_its_field_of_view(tmp_path):
    written = []
    for seed, (split, numbers) in enumerate({"training": ["21", "22"], "test": ["01", "02"]}.items()):
        folder = tmp_path / split
        written += write_pairs(folder / "images", folder / "1st_manual", [f"{n}_{split}" for n in numbers], seed=seed)
        write_pairs(tmp_path / "unused", folder / "mask", [f"{n}_{split}_mask" for n in numbers], seed=9)
        for number in numbers:
            (folder / f"1st_manual/{number}_{split}.png").rename(folder / f"1st_manual/{number}_manual1.png")
    dataset = load_dataset(tmp_path)
    np.testing.assert_equal(dataset.train + dataset.evaluation, written)
    (tmp_path / "test/1st_manual").rename(tmp_path / "withheld")
    with pytest.raises(ValueError, match="--split"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("layout", ["{kind}", "{split}/{kind}", "{kind}/{split}"])
@pytest.mark.parametrize("rival", ["labels", "manual1", "gt_thin"])
def test_two_folders_that_could_be_labels_are_refused_until_one_is_named(tmp_path, layout, rival):
    def folder(kind, split):
        return tmp_path / layout.format(kind=kind, split=split)

    written = {}
    for seed, (split, stems) in enumerate({"train": "ab", "test": "cd"}.items()):
        write_pairs(folder("images", split), folder("masks", split), stems, seed=9)
        written |= {s.name: s for s in write_pairs(folder("images", split), folder(rival, split), stems, seed=seed)}
    with pytest.raises(ValueError, match=r"could each be the labels.*--labels"):
        load_dataset(tmp_path)
    for chosen in (folder(rival, "train"), tmp_path / "working-directory" / rival):
        dataset = load_dataset(tmp_path, chosen)
        np.testing.assert_equal({s.name: s for s in dataset.train + dataset.evaluation}, written)


def test_images_are_not_their_own_labels(tmp_path):
    with pytest.raises(ValueError, match="their own labels"):
        load_dataset(write_dataset(tmp_path) / "images", tmp_path / "images")


def test_deep_images_share_one_scale(tmp_path):
    write_dataset(tmp_path, 2)
    for name, level in (("s0", 200), ("s1", 4000)):
        Image.fromarray(np.eye(64, dtype=np.uint16) * level).save(tmp_path / f"images/{name}.png")
    for conventions, white, peaks in [(None, 4095, [12, 249]), (Conventions(white=4000), 4000, [13, 255])]:
        dataset = load_dataset(tmp_path, conventions=conventions)
        assert (dataset.white, sorted(s.image.max() for s in dataset.train + dataset.evaluation)) == (white, peaks)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("s0\ns2", "utf-16"),
        ("\ufeffs0\ns2", "utf-16-be"),
        ("File name\r\nimages\\s0.png\r\nC:\\data\\S2.PNG\r\n", "utf-8-sig"),
        ("# held out\nimages/s0.png  # not images/s1.png\n#images/s1.png\ns2", "utf-8"),
        ('image_id,\n"s0.png",\n,\n"s2.png",', "utf-8"),
        ("/My Data/s0.png\n/My Data/s2.png", "utf-8"),
    ],
)
def test_split_lists_as_people_save_them(tmp_path, text, encoding):
    (write_dataset(tmp_path, 4) / "list.txt").write_bytes(text.encode(encoding))
    assert names(load_dataset(tmp_path, split=tmp_path / "list.txt").evaluation) == ["s0", "s2"]


@pytest.mark.parametrize(
    "text",
    [
        "s0.png,test\ns1.png,train",
        "s0.png 1\ns1.png 0",
        "test\timages/s0.png\ntrain\timages/s1.png",
        "test images/s0.png\ntrain images/s1.png",
        "images/s0.png, images/s1.png",
        "images/s0.png images/s1.png",
        "s0.png;s1.png",
        "s9\ns1",
        "s1.5",
    ],
)
def test_a_line_that_is_not_one_name_is_refused(tmp_path, text):
    (write_dataset(tmp_path, 4) / "list.txt").write_text(text)
    with pytest.raises(ValueError, match=r"list\.txt, line 1"):
        load_dataset(tmp_path, split=tmp_path / "list.txt")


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
