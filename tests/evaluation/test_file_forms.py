"""Every way of saving a label, a map or a photograph reads as the same array, or is refused by name."""

import struct
import unicodedata
import zlib

import numpy as np
import pytest
import tifffile
from matplotlib.image import imsave
from PIL import Image
from scipy import io, sparse
from skimage import draw

from geoskel_ops import files

MASK = np.zeros((40, 56), bool)
MASK[draw.line(3, 4, 35, 50)] = MASK[20, 8:30] = True
ONES = MASK.astype(np.uint8)
WHITE = ONES * 255
BLACK = np.zeros_like(ONES)
RADII = ONES * np.arange(1, 57, dtype=np.uint8)
RAMP = np.tile(np.arange(256, dtype=np.uint8), (3, 1))


def picture(*channels, **options):
    pixels = np.dstack(channels) if len(channels) > 1 else channels[0]
    return lambda path: Image.fromarray(pixels).save(path, **options)


def paletted(indices, palette, **options):
    image = Image.fromarray(indices)
    image.putpalette(palette)
    return lambda path: image.save(path, **options)


def mat(**variables):
    return lambda path: io.savemat(path, variables)


def raw(contents):
    return lambda path: path.write_bytes(contents)


def turned(pixels):
    exif = Image.Exif()
    exif[0x0112] = 6
    return picture(np.rot90(pixels), exif=exif)


def deep_colour_png(grey):
    """Pillow cannot write 16-bit RGB."""
    rows = b"".join(b"\0" + row.repeat(3).astype(">u2").tobytes() for row in grey)
    header = struct.pack(">IIBBBBB", *grey.shape[::-1], 16, 2, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return raw(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


MASK_FORMS = {
    "ones.png": picture(ONES),
    "white.PNG": picture(WHITE),
    "one-bit.png": picture(MASK),
    "deep-ones.png": picture(ONES.astype(np.uint16)),
    "deep-255.png": picture(WHITE.astype(np.uint16)),
    "deep-white.png": picture(ONES * np.uint16(65535)),
    "deep-colour.png": deep_colour_png(ONES * np.uint16(65535)),
    "rgb.png": picture(WHITE, WHITE, WHITE),
    "dim-blue.png": picture(BLACK, BLACK, ONES),
    "opaque.png": picture(WHITE, WHITE, WHITE, ~BLACK),
    "white-on-clear.png": picture(~BLACK, ~BLACK, ~BLACK, WHITE),
    "black-on-clear.png": picture(BLACK, BLACK, BLACK, WHITE),
    "grey-alpha.png": picture(WHITE, ~BLACK),
    "voc-palette.png": paletted(ONES, [0, 0, 0, 128, 0, 0]),
    "white-first-palette.png": paletted(1 - ONES, [255, 255, 255, 0, 0, 0]),
    "blank-palette.png": paletted(ONES, [0] * 6),
    "clear-palette.png": paletted(ONES, [255, 255, 255, 255, 0, 0], transparency=0),
    "turned.png": turned(WHITE),
    "turned.tif": turned(WHITE),
    "ringing.jpg": picture(WHITE, quality=60),
    "ringing-rgb.jpeg": picture(WHITE, WHITE, WHITE),
    "jpeg-inside.png": picture(WHITE, format="JPEG"),
    "jpeg-inside.tif": picture(WHITE, compression="jpeg"),
    "fax.tif": picture(MASK, compression="group4"),
    "white-is-zero.tif": lambda path: tifffile.imwrite(path, MASK),
    "inverted-lut.tif": lambda path: tifffile.imwrite(path, WHITE, photometric="miniswhite"),
    "unused-alpha.png": picture(WHITE, WHITE, WHITE, BLACK),
    "float.tiff": picture(MASK.astype(np.float32)),
    "int32.tif": picture(ONES.astype(np.int32)),
    "big-endian.tif": picture(WHITE.astype(">u2")),
    "white.bmp": picture(WHITE),
    "white.gif": picture(WHITE),
    "white.webp": picture(WHITE, lossless=True),
    "squelette é 1.pgm": picture(WHITE),
    "sym-pascal.mat": mat(edge=1 - ONES, skeleton=ONES),
    "wh-symmax.MAT": mat(segmentation=1 - ONES, sym=MASK),
    "symmax300.mat": mat(gt=ONES),
    "own.mat": mat(anything=sparse.csc_matrix(MASK * 1.0)),
}
LABEL_FORMS = {
    "radii.png": picture(RADII),
    "sk-large.mat": mat(edge=1 - ONES, symmetry=RADII * 0.7),
    "red.jpg": picture(WHITE, BLACK, BLACK, quality=95),
    "coloured-palette.png": paletted(ONES, [120, 120, 120, 180, 30, 30]),
}
BAD_LABELS = {
    "missing.png": (lambda path: None, "No such file"),
    "missing.mat": (lambda path: None, "No such file"),
    "empty.png": (raw(b""), "not an image"),
    "page.png": (raw(b"<html>404</html>"), "not an image"),
    "empty.mat": (raw(b""), "damaged"),
    "hdf5.mat": (raw(b"MATLAB 7.3".ljust(124) + b"\0\2IM"), "-v7"),
    "two.mat": (mat(a=ONES, b=ONES), "'a', 'b'"),
    "text.mat": (mat(gt="none"), "two-dimensional"),
    "nan.mat": (mat(gt=np.where(MASK, 1, np.nan)), "NaN"),
    "on-paper.png": (picture(~WHITE), "bright on black"),
    "on-paper.jpg": (picture(~WHITE), "bright on black"),
    "one-two.png": (picture(ONES + 1), "background"),
    "viridis.png": (lambda path: imsave(path, MASK), "background"),
    "radii.jpg": (picture(RADII), "lossy"),
    "deep-colour-ones.png": (deep_colour_png(ONES), "16-bit colour"),
    "double.tif": (lambda path: tifffile.imwrite(path, MASK * 1.0), "64-bit"),
    "stack.tif": (picture(WHITE, save_all=True, append_images=[Image.fromarray(ONES)]), "frames"),
}


@pytest.fixture
def saved(tmp_path):
    def save(name, write):
        write(tmp_path / name)
        return tmp_path / name

    return save


@pytest.mark.parametrize("name", MASK_FORMS | LABEL_FORMS)
def test_label_forms(saved, name):
    path = saved(name, (MASK_FORMS | LABEL_FORMS)[name])
    np.testing.assert_array_equal(files.read_mask(path), MASK, strict=True)


@pytest.mark.parametrize("name", MASK_FORMS)
def test_mask_forms_as_predictions(saved, name):
    values = files.read_map(saved(name, MASK_FORMS[name]))
    assert values.dtype == np.float32
    np.testing.assert_array_equal(values >= 0.5, MASK)


@pytest.mark.parametrize("name", BAD_LABELS)
def test_bad_labels_are_refused_by_name(saved, name):
    write, reason = BAD_LABELS[name]
    with pytest.raises(ValueError, match=f"{name}: .*{reason}"):
        files.read_mask(saved(name, write))


@pytest.mark.parametrize("name", ["ones.png", "ringing.jpg", "float.tiff", "symmax300.mat"])
def test_truncated_files_are_refused_by_name(saved, name):
    path = saved(name, MASK_FORMS[name])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(ValueError, match=name):
        files.read_mask(path)


def test_bsds_labels_keep_their_annotators(saved):
    cells = np.array([[{"Segmentation": RADII, "Boundaries": edges} for edges in (ONES, ONES[::-1])]])
    path = saved("bsds.mat", mat(groundTruth=cells))
    np.testing.assert_array_equal(files.read_annotations(path), [MASK, MASK[::-1]])
    np.testing.assert_array_equal(files.read_mask(path), MASK | MASK[::-1])
    with pytest.raises(ValueError, match="several annotators"):
        files.read_map(path)


GREY_FORMS = {
    "grey.png": picture(RAMP),
    "rgba.png": picture(RAMP, RAMP, RAMP, np.full_like(RAMP, 255)),
    "deep.png": picture(RAMP * np.uint16(257)),
    "deep.pgm": picture(RAMP * np.uint16(257)),
    "float.tif": picture(RAMP / np.float32(255)),
    "palette.png": paletted(~RAMP, (~RAMP[0]).repeat(3).tolist()),
    "turned.png": turned(RAMP),
}


@pytest.mark.parametrize("name", GREY_FORMS)
def test_grey_levels_survive_every_form(saved, name):
    path = saved(name, GREY_FORMS[name])
    np.testing.assert_allclose(files.read_map(path), RAMP / 255, atol=1e-7)
    np.testing.assert_array_equal(files.read_image(path), np.dstack([RAMP] * 3), strict=True)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("black.jpg", picture(BLACK)),
        ("clear.png", picture(~BLACK, ~BLACK, ~BLACK, BLACK)),
        ("palette.png", paletted(BLACK, [0, 0, 0, 128, 0, 0])),
        ("white-first-palette.png", paletted(BLACK + 1, [255, 255, 255, 0, 0, 0])),
        ("white-is-zero.tif", lambda path: tifffile.imwrite(path, BLACK > 0)),
    ],
)
def test_empty_masks_stay_empty(saved, name, write):
    path = saved(name, write)
    assert not files.read_mask(path).any()
    assert not files.read_map(path).any()


def test_a_flat_grey_map_is_not_a_mask(saved):
    np.testing.assert_allclose(files.read_map(saved("flat.png", picture(BLACK + 51))), 0.2)


def test_photographs_keep_their_channel_order(saved):
    image = files.read_image(saved("photo.png", picture(WHITE, RADII, BLACK)))
    np.testing.assert_array_equal(image, np.dstack([WHITE, RADII, BLACK]))
    assert image.flags.writeable


@pytest.mark.parametrize(
    ("name", "write", "reason"),
    [
        ("logits.tif", picture(RAMP - np.float32(99)), "from 0 to 1"),
        ("red.jpg", picture(WHITE, BLACK, BLACK), "colour"),
        ("heat.png", lambda path: imsave(path, RAMP), "colour"),
    ],
)
def test_bad_maps_are_refused_by_name(saved, name, write, reason):
    with pytest.raises(ValueError, match=f"{name}: .*{reason}"):
        files.read_map(saved(name, write))


def test_listing_skips_strays_and_composes_accents(tmp_path):
    decomposed = unicodedata.normalize("NFD", "é 1.PNG")
    for name in ("b.v2.mat", "a.jpg", decomposed, ".DS_Store", "._a.jpg", "Thumbs.db", "notes.txt"):
        (tmp_path / name).touch()
    (tmp_path / "folder.png").mkdir()
    assert list(files.list_files(tmp_path)) == ["a", "b.v2", "é 1"]


def test_listing_refuses_clashes_and_missing_folders(tmp_path):
    (tmp_path / "a.png").touch()
    (tmp_path / "a.mat").touch()
    with pytest.raises(ValueError, match=r"a\.mat and a\.png"):
        files.list_files(tmp_path)
    with pytest.raises(ValueError, match="nowhere"):
        files.list_files(tmp_path / "nowhere")


def test_a_file_given_alone_is_named_as_in_its_folder(tmp_path):
    path = tmp_path / unicodedata.normalize("NFD", "é.png")
    path.touch()
    assert files.find_files(path) == files.find_files(tmp_path) == {"é": path}


def test_a_label_goes_to_the_file_of_its_own_name_before_one_without_its_prefix():
    images = {name: f"{name}.jpg" for name in ("a", "b", "c", "gt_c")}
    labels = {name: f"{name}.mat" for name in ("a", "gt_a", "gt_b", "gt_c")}
    pairs = {"a": ("a.jpg", "a.mat"), "b": ("b.jpg", "gt_b.mat"), "gt_c": ("gt_c.jpg", "gt_c.mat")}
    assert files.pair_with_labels(images, labels) == (pairs, ["c.jpg"], ["gt_a.mat"])
