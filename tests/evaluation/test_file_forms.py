"""Every way of saving a label, a map or a photograph reads as the same array, or is refused by name."""

import struct
import unicodedata
import zlib

import nibabel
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


def npy(array):
    return lambda path: np.save(path, array)


def nifti(array, spacing=(1, 1, 1)):
    return lambda path: nibabel.save(nibabel.Nifti1Image(array, np.diag([*spacing, 1])), path)


def tiff(array, **options):
    return lambda path: tifffile.imwrite(path, array, **options)


def pages(volume, **options):
    return picture(volume[0], save_all=True, append_images=[*map(Image.fromarray, volume[1:])], **options)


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
    "white-is-zero.tif": tiff(MASK),
    "inverted-lut.tif": tiff(WHITE, photometric="miniswhite"),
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
    "struct.mat": mat(result={"map": ONES, "name": "a", "score": 0.5}),
    "bool.npy": npy(MASK),
    "batch-of-one.npy": npy(MASK[None, None].astype(np.float16)),
    "one-channel.npy": npy(WHITE[..., None].astype(np.int64)),
    "map.nii": nifti(ONES),
    "one-slice.nii.gz": nifti(MASK[..., None].astype(np.float32)),
    "double.tif": tiff(MASK * 1.0),
    "signed.tif": tiff(ONES.astype(np.int8), compression="zlib"),
    "deep-lzw.tif": picture(ONES.astype(np.uint16), compression="tiff_lzw"),
    "deep-colour.tif": tiff(np.dstack([ONES] * 3).astype(np.uint16), photometric="rgb"),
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
    "three-slices.tif": (tiff(np.stack([WHITE] * 3), photometric="rgb", planarconfig="separate"), "frames"),
    "one-hot.npy": (npy(np.dstack([~MASK, MASK, BLACK])), "channels"),
    "volume.nii": (nifti(np.dstack([ONES] * 5)), "frames"),
    "objects.npy": (npy(np.array([{}])), "allow_pickle"),
    "list.npy": (npy(np.arange(5)), "not a map"),
    "heat-map.npy": (npy(RADII / 56), r"> 0\.5"),
    "smoothed.tif": (tiff(0.9 * MASK + 0.05), r"> 0\.5"),
    "red-on-paper.png": (picture(~BLACK, ~WHITE, ~WHITE), "--invert labels"),
    "two-usual.mat": (mat(gt=ONES, skeleton=ONES[::-1]), "--label-variable"),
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


@pytest.mark.parametrize("name", ["ones.png", "ringing.jpg", "float.tiff", "symmax300.mat", "bool.npy", "map.nii"])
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
    "float.npy": npy(RAMP / 255),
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
        ("classes.png", picture(WHITE, WHITE[::-1] // 3, BLACK), "classes"),
        ("classes.npy", npy(ONES + 2 * ONES[::-1].astype(int)), "from 0 to 1"),
        ("on-paper.png", picture(~WHITE), "--invert predictions"),
        ("on-paper.npy", npy(0.9 - 0.8 * MASK), "--invert predictions"),
        ("beside-truth.mat", mat(output=ONES[::-1], gt=ONES), "--prediction-variable"),
        ("logits-beside-truth.mat", mat(scores=np.ones((2, 40, 56)), symmetry=ONES), "--prediction-variable"),
        ("heat.png", lambda path: imsave(path, RAMP), "colour"),
    ],
)
def test_bad_maps_are_refused_by_name(saved, name, write, reason):
    with pytest.raises(ValueError, match=f"{name}: .*{reason}"):
        files.read_map(saved(name, write))


def test_each_role_takes_its_own_variable(saved):
    path = saved("both.mat", mat(pred=MASK[::-1] * 0.75, gt=MASK, run={"first": MASK[:, ::-1], "second": BLACK}))
    np.testing.assert_array_equal(files.read_map(path), MASK[::-1] * 0.75)
    np.testing.assert_array_equal(files.read_mask(path), MASK)
    named = files.Conventions(label_variable="run.first", prediction_variable="run.second")
    np.testing.assert_array_equal(files.read_mask(path, named), MASK[:, ::-1])
    assert not files.read_map(path, named).any()
    with pytest.raises(ValueError, match=r"'run\.first'.*--label-variable"):
        files.read_mask(path, files.Conventions(label_variable="typo"))


ON_PAPER = {
    "white.png": picture(~WHITE),
    "ones.png": picture(1 - ONES),
    "one-bit.png": picture(~MASK),
    "deep.png": picture(~MASK * np.uint16(65535)),
    "red.png": picture(~BLACK, ~WHITE, ~WHITE),
    "palette.png": paletted(ONES, [255, 255, 255, 0, 0, 0]),
    "ringing.jpg": picture(~WHITE, quality=80),
    "bool.npy": npy(~MASK),
}


@pytest.mark.parametrize("name", ON_PAPER)
@pytest.mark.parametrize(("kind", "read"), [("labels", files.read_mask), ("predictions", files.read_map)])
def test_drawings_on_white_are_refused_until_they_are_inverted(saved, name, kind, read):
    path = saved(name, ON_PAPER[name])
    with pytest.raises(ValueError, match=f"--invert {kind}"):
        read(path)
    np.testing.assert_array_equal(read(path, files.Conventions(invert=(kind,))) >= 0.5, MASK)


@pytest.mark.parametrize(("kind", "read"), [("labels", files.read_mask), ("predictions", files.read_map)])
def test_a_bright_file_can_be_trusted_and_a_dark_one_is_not_inverted_unnoticed(saved, kind, read):
    bright = read(saved("bright.png", picture(~WHITE)), files.Conventions(invert=("none",)))
    np.testing.assert_array_equal(bright, ~MASK)
    with pytest.raises(ValueError, match=f"after --invert {kind}"):
        read(saved("dark.png", picture(WHITE)), files.Conventions(invert=(kind,)))


def test_a_shape_is_judged_by_its_background_and_not_by_its_size(saved):
    large = np.pad(np.full((60, 60), 255, np.uint8), 1)
    np.testing.assert_array_equal(files.read_image(saved("large.png", picture(large)), shape=True)[..., 0], large)
    to_three_sides = large[1:, 1:-1]  # As one of Pixel SkelNetOn's shapes is.
    assert files.read_image(saved("sides.png", picture(to_three_sides)), shape=True).any()
    for path in saved("white.png", picture(~large)), saved("ones.png", picture(~large // 255)):
        with pytest.raises(ValueError, match="--invert images"):
            files.read_image(path, shape=True)
        image = files.read_image(path, files.Conventions(invert=("images",)), shape=True)
        np.testing.assert_array_equal(image[..., 0] > 0, large > 0)


VOID = np.zeros_like(MASK)
VOID[:, :10] = True
CLASSES = np.where(VOID, 255, ONES)
VOID_FORMS = {
    "grey.png": (picture(CLASSES), 255),
    "rgb.png": (picture(CLASSES, CLASSES, CLASSES), 255),
    "packed.gif": (picture(CLASSES), 255),
    "several-classes.png": (picture(np.where(VOID, 255, ONES * (1 + RADII % 20))), 255),
    "voc.png": (paletted(CLASSES, [0, 0, 0, 255, 0, 0] + [9, 9, 9] * 253 + [224, 224, 192]), 255),
    "deep.png": (picture(np.where(VOID, 65535, ONES.astype(np.uint16))), 65535),
    "float.mat": (mat(gt=CLASSES * 1.0), 255),
    "negative.npy": (npy(np.where(VOID, -100, ONES.astype(int))), -100),
}


@pytest.mark.parametrize("name", VOID_FORMS)
def test_void_is_refused_until_it_is_named(saved, name):
    write, value = VOID_FORMS[name]
    with pytest.raises(ValueError, match="--void"):
        files.read_mask(path := saved(name, write))
    label = files.read_label(path, files.Conventions(void=value))
    np.testing.assert_array_equal([label.mask, label.void], [MASK & ~VOID, VOID])


def test_radii_that_reach_white_are_not_void(saved):
    assert files.read_mask(saved("radii.png", picture(np.pad(RAMP, 20)))).sum() == 3 * 255


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize(("name", "dtype"), [("a.png", "u2"), ("a.tif", "i2"), ("a.npy", "i8"), ("a.npy", "f4")])
def test_deep_images_keep_their_levels(saved, bits, name, dtype):
    levels = np.rint(RAMP / 255 * (2**bits - 1)).astype("i4" if (dtype, bits) == ("i2", 16) else dtype)
    write = {"a.png": picture, "a.tif": tiff, "a.npy": npy}[name]
    np.testing.assert_array_equal(files.read_image(saved(name, write(levels)))[..., 0], RAMP)


def test_a_given_white_scales_images_but_never_masks_or_predictions(saved):
    path, twelve_bits = saved("a.png", picture(RAMP.astype(np.uint16))), files.Conventions(white=4095)
    assert files.read_image(path, twelve_bits).max() == 16
    np.testing.assert_allclose(files.read_map(path, twelve_bits), RAMP / 65535, rtol=1e-6)
    np.testing.assert_array_equal(
        files.read_image(saved("b.png", picture(ONES.astype("u2"))), twelve_bits)[..., 0], WHITE
    )
    with pytest.raises(ValueError, match=r"c\.png: .*--white"):
        files.read_image(saved("c.png", picture(RAMP * np.uint16(257))), twelve_bits)


def test_colour_arrays_with_their_channels_at_either_end(saved):
    photo = np.dstack([WHITE, RADII, BLACK])
    forms = {
        "last.npy": npy(photo),
        "first.npy": npy(np.moveaxis(photo, 2, 0) / 255),
        "twelve-bits.tif": tiff(np.rint(photo / 255 * 4095).astype("u2"), photometric="rgb"),
    }
    for name, write in forms.items():
        np.testing.assert_array_equal(files.read_image(saved(name, write)), photo, strict=True)
    with pytest.raises(ValueError, match="16-bit colour"):
        files.read_image(saved("twelve-bits.png", deep_colour_png(RAMP * np.uint16(16))))


VOLUME = np.stack([np.roll(RADII, shift, 0) for shift in range(5)])
OME = {"axes": "ZYX", "PhysicalSizeZ": 3, "PhysicalSizeY": 0.5, "PhysicalSizeX": 0.25}
VOLUME_FORMS = {
    "a.npy": (npy(VOLUME), None),
    "a.mat": (mat(scan=VOLUME), None),
    "a.nii.gz": (nifti(VOLUME, (3, 0.5, 0.25)), (3, 0.5, 0.25)),
    "plain.tif": (tiff(VOLUME), None),
    "lzw.tif": (pages(VOLUME, compression="tiff_lzw", dpi=(300, 300)), None),
    "page-by-page.tif": (lambda path: [tifffile.imwrite(path, page, append=True) for page in VOLUME], None),
    "imagej.tif": (
        tiff(VOLUME, imagej=True, resolution=(4, 2), metadata={"axes": "ZYX", "spacing": 3}),
        (3, 0.5, 0.25),
    ),
    "a.ome.tif": (tiff(VOLUME, metadata=OME), (3, 0.5, 0.25)),
}


@pytest.mark.parametrize("name", VOLUME_FORMS)
def test_volumes_keep_their_values_and_spacing(saved, name):
    write, spacing = VOLUME_FORMS[name]
    raster = files.decode(saved(name, write))
    np.testing.assert_array_equal(raster.values, VOLUME, strict=True)
    assert raster.spacing == spacing


def test_listing_skips_strays_and_composes_accents(tmp_path):
    decomposed = unicodedata.normalize("NFD", "é 1.PNG")
    for name in (
        "b.v2.mat",
        "a.jpg",
        "c.NII.gz",
        "d.tar.gz",
        decomposed,
        ".DS_Store",
        "._a.jpg",
        "Thumbs.db",
        "notes.txt",
    ):
        (tmp_path / name).touch()
    (tmp_path / "folder.png").mkdir()
    assert list(files.list_files(tmp_path)) == ["a", "b.v2", "c", "é 1"]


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


@pytest.mark.parametrize(
    ("names", "labels", "expected"),
    [
        ("21_training 22_training", "22_manual1 21_manual1", "21_manual1 22_manual1"),
        ("01_manual2 02_manual2", "01_manual1 02_manual1", "01_manual1 02_manual1"),
        ("cat_1_pred cat_2_pred", "cat_1_gt cat_2_gt dog_1_gt", "cat_1_gt cat_2_gt"),
        ("cat_pred", "cat-mask dog-mask", "cat-mask"),
        ("Cat DOG", "cat dog", "cat dog"),
        ("A a", "a A", "A a"),
        ("BM_01_000 BM_02_001", "BM_01_dots_000 BM_02_dots_001", "BM_01_dots_000 BM_02_dots_001"),
        ("case_7_0000 case_8_0000", "case_7 case_8", "case_7 case_8"),
        ("image1 image11", "mask11 mask1", "mask1 mask11"),
        ("img_101 img_102", "img_201 img_202", ""),
        ("img101 img102", "img1 img2", ""),
        ("scan_1_a scan_1_b", "scan_2_a scan_2_b", ""),
        ("scan_1", "scan_2", ""),
        ("cat", "dog", ""),
        ("a_1 a_2", "a-1_gt a_1_gt a_2_gt", "a_2_gt"),
        ("s_cat s_hen", "s_dog s_hen", "s_hen"),
    ],
)
def test_names_pair_without_their_folders_own_words(names, labels, expected):
    pairing = files.pair_with_labels(*({name: name for name in side.split()} for side in (names, labels)))
    assert [label for _, label in pairing.pairs.values()] == expected.split()
