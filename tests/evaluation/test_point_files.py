"""Points in CSV files and dot images, from the readers to `geoskel evaluate --protocol points`."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from geoskel_ops.cli import main
from geoskel_ops.files import Conventions, read_labelled_points, read_points, write_points

POINTS = [[2.5, 30], [14, 5]]
PHOTOGRAPH = np.random.default_rng(0).integers(0, 256, (24, 40, 3), np.uint8)


def dots(level=255):
    image = np.zeros((24, 40), np.uint8)
    image[2:4, 30] = image[[13, 14, 15], [4, 5, 6]] = level
    return image


def save(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            Image.fromarray(content).save(name)
        else:
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def read(path, *arguments, **options):
    return {stem: each.points.tolist() for stem, each in read_points(path, *arguments, **options).items()}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def evaluate(capsys):
    def run(command):
        status = main(["evaluate", "--protocol", "points", *command.split()])
        out, err = capsys.readouterr()
        return (json.loads(out) if "--json" in command else out) if status == 0 else err

    return run


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n30,2.5\n5,14\n",
        "Y, X\r\n2.5, 30\r\n\r\n14, 5\r\n,\r\n",
        "row,column,score\r2.5,30,0.9\r14,5,0.8",
        ",row,col\n0,2.5,30\n1,14,5\n",
        "index,axis-0,axis-1\n0.0,2.5,30.0\n1.0,14.0,5.0\n",
        "\ufeffx;y\n30;2,5\n5;14\n",
        '"x","y"\n"30","2,5"\n"5","14"\n',
        "x\ty\n30\t2,5\n5\t14\n".encode("utf-16"),
        "# x y\n3.0e+01 2.5e+00\n5.0e+00 1.4e+01\n",
        " ,Area,Mean,X,Y,Slice\n1,0,9,30,2.5,1\n2,0,9,5,14,1\n",
        " \tLabel\tXM\tYM\n1\ta.tif:0002-0030\t30\t2.5\n2\ta.tif:0014-0005\t5\t14\n",
        "x,y,label,name,µm\n30,2.5,cell,,1\n5,14,debris,,1\n".encode("cp1252"),
        "image,x,y\nC:\\cells\\a.PNG,30,2.5\nC:\\cells\\a.PNG,5,14\n",
        'filename,count,locations\na.png,2,"[(2.5, 30), (14, 5)]"\n',
        "filename;count;locations\na.png;2,2;[[np.float32(2.5), 30], [14, np.int64(5)]]\n",
    ],
)
def test_forms_of_a_table(text):
    save({"a.csv": text})
    assert read("a.csv") == {"a": POINTS}


@pytest.mark.parametrize(
    "text", ["z,x,y\n1,3,2", "index,axis-0,axis-1,axis-2\n0,1,2,3", "plane,row,column\n1,2,3", "3,2,1"]
)
def test_a_volumes_table(text):
    save({"a.csv": text})
    assert read("a.csv", columns="xyz") == {"a": [[1, 2, 3]]}


@pytest.mark.parametrize(
    ("text", "columns"), [("30,2.5\n5,14", "xy"), ("2,5;30\n14;5", "yx"), ("a.png,30,2.5\na.png,5,14", "xy")]
)
def test_a_table_without_a_header_needs_its_order(text, columns):
    save({"a.csv": text})
    assert read("a.csv", columns=columns) == {"a": POINTS}
    with pytest.raises(ValueError, match=r"a\.csv: has no header.*--columns xy"):
        read("a.csv")


@pytest.mark.parametrize(
    "text", ["", "x,y\n", "name,x,y\na.png,,\n", "filename,locations\na.png,[]", 'filename,locations\na.png,"[-1, -1]"']
)
def test_no_points(text):
    save({"a.csv": text})
    assert read("a.csv") == {"a": []}


def test_a_crowd_in_one_cell():
    crowd = [(index, 1000.25) for index in range(20_000)]
    save({"gt.csv": f'filename,count,locations\na.png,20000,"{crowd}"\nb.png,0,[]\nc.png,1,"[(1, 2)]"'})
    assert read("gt.csv") == {"a": [list(point) for point in crowd], "b": [], "c": [[1, 2]]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2", "its columns are"),
        ("x,y\n30,2,5", "decimal commas"),
        ("x,y\n30,", "must be numbers"),
        ("x,y\n30", "must be numbers"),
        ("x,y\nnan,1", "not finite"),
        ("x,y,x,y\n1,2,3,4", "two sets"),
        ("row,column,x,y\n1,2,3,4", "two sets"),
        ("X,Y,Slice\n1,2,1\n1,2,2", "differ in slice"),
        ("name,x,y\na,1,2\n,3,4", "without its image's name"),
        ("name,x,y\né,1,2".encode("cp1252"), "UTF-8"),
        ("name,x,y\nday1/a.png,1,2\nday2/a.png,1,2", "same name"),
        ('filename,locations\na,"[(1, 2, 3), (4, 5, 6)]"', "locations must be"),
    ],
)
def test_unclear_tables_are_refused(text, message):
    save({"a.csv": text})
    with pytest.raises(ValueError, match=rf"a\.csv.*{message}"):
        read("a.csv")


@pytest.mark.parametrize("kind", ["label", "prediction"])
def test_forms_of_a_dot_image(kind):
    red = dots()[..., None] * np.uint8([1, 0, 0])
    two_inks = np.concatenate([red[:10], red[10:, :, ::-1]])
    forms = {"bits": dots() > 0, "ones": dots(1), "red": red, "two": two_inks, "deep": dots().astype(np.uint16)}
    save({f"dots/{name}.png": image for name, image in forms.items()} | {"white.png": 255 - dots()})
    assert read("dots", kind) == dict.fromkeys(forms, POINTS)
    assert read("white.png", kind, Conventions(invert=(f"{kind}s",))) == {"white": POINTS}
    with pytest.raises(ValueError, match=f"--invert {kind}s"):
        read("white.png", kind)


def test_a_volume_of_dots():
    volume = np.zeros((6, 7, 8), np.uint8)
    volume[[1, 2, 5], [1, 2, 0], [1, 2, 7]] = 1
    tifffile.imwrite("a.tif", volume)
    assert read("a.tif") == {"a": [[1.5, 1.5, 1.5], [5, 0, 7]]}


def test_soft_edges_are_a_painted_label_but_no_prediction():
    image = dots()
    image[14, 5] = 40
    save({"a.png": image})
    assert read("a.png") == {"a": POINTS}
    with pytest.raises(ValueError, match=r"heat map.*find_points"):
        read("a.png", "prediction")


TABLE, ALL = "x,y\n30,2.5\n5,14", "name,x,y\n{0},30,2.5\n{1},,\n{0},5,14"


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        (["BM_01_000.png", "BM_01_001.png"], {"BM_01_dots_000.png": dots(), "BM_01_dots_001.png": dots(0)}),
        (["001cell.png", "002cell.png"], {"001dots.png": dots(), "002dots.png": dots(0)}),
        (["a.jpg", "b.jpg"], {"a_GT.png": dots(), "b_GT.png": dots(0)}),
        (["a.png", "b.png"], {"a.csv": TABLE, "b.png.csv": "x,y", "._a.csv": b"\0\5", "notes.txt": "hello"}),
        (["a.png", "b.png"], {"a_points.csv": TABLE, "b_points.csv": "", "a_mask.png": dots(0), "b_mask.png": dots()}),
        (["007.png", "1.5.png"], {"all.csv": ALL.format("007", "1.5")}),
        (["Images/a.png", "Images/b.png"], {"Labels/a.png": dots(), "Labels/b.png": dots(0)}),
        (["images/a.png", "images/b.png"], {"labels/a.csv": TABLE, "labels/b.csv": ""}),
        (["images/a.png", "images/b.png"], {"gt.csv": ALL.format("images/a.png", "images/b.png")}),
    ],
)
def test_layouts(images, labels, evaluate):
    save({f"data/{name}": content for name, content in (dict.fromkeys(images, PHOTOGRAPH) | labels).items()})
    labelled = read_labelled_points("data")
    assert list(labelled) == [Path("data", name) for name in images]
    assert [points.tolist() for points in labelled.values()] == [POINTS, []]
    assert [points.shape for points in labelled.values()] == [(2, 2), (0, 2)]
    write_points("found.csv", {path.name: points for path, points in labelled.items()})
    assert evaluate("found.csv data --radius 0 --json").items() >= {"images": 2, "f1": 1, "count_error": 0}.items()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "expected images with"),
        ({"a.csv": TABLE}, r"no points are given for b\.png"),
        ({"a.csv": TABLE, "b.csv": TABLE, "c.csv": TABLE}, r"no image for c\.csv"),
        ({"a.csv": TABLE, "a_dots.png": dots()}, "could hold the points"),
        ({"a.csv": TABLE, "all.csv": ALL.format("a", "b")}, "same name"),
    ],
)
def test_unclear_folders_are_refused(files, message):
    save({"a.png": PHOTOGRAPH, "b.png": PHOTOGRAPH} | files)
    with pytest.raises(ValueError, match=message):
        read_labelled_points(".")


@pytest.mark.parametrize("axes", [2, 3])
def test_written_points_are_read_back_and_names_stay_text(axes):
    names = ["=1+1.png", "-a;@b.png", 'é, "c".png', "007.png"]
    points = {name: torch.arange(index * axes).view(index, axes) / 4 for index, name in enumerate(names)}
    write_points("found.csv", points)
    with Path("found.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["name", *["plane", "row", "column"][-axes:]]
    assert rows[:2] == [["'=1+1.png", *[""] * axes], ["'-a;'@b.png", *["0.0", "0.25", "0.5"][:axes]]]
    assert read("found.csv") == {name.removesuffix(".png"): each.tolist() for name, each in points.items()}
    with pytest.raises(ValueError, match=r"shape \(M, 2\)"):
        write_points("found.csv", {"a.png": np.zeros((2, 5))})
    assert len(read("found.csv")) == len(names)


@pytest.fixture
def _two_images():
    save({"found/a.csv": "x,y\n33,2.5\n5,14\n0,0", "found/b.csv": "x,y", "truth/a.png": dots(), "truth/b.png": dots()})


@pytest.mark.usefixtures("_two_images")
def test_the_reports(evaluate):
    assert evaluate("found truth --radius 3 --per-image rows.csv").splitlines() == [
        "Images       2",
        "Precision    0.6667",
        "Recall       0.5000",
        "F1           0.5714",
        "Count error  1.5000",
    ]
    assert Path("rows.csv").read_text(encoding="utf-8-sig").splitlines() == [
        '"name","precision","recall","f1","count_error","found","true","matched"',
        f'"a.csv",{2 / 3},1.0,0.8,1.0,3,2,2',
        '"b.csv",0.0,0.0,0.0,2.0,0,2,0',
    ]
    assert evaluate("found truth --radius 3 --spacing 1 2 --json")["recall"] == 0.25
    assert evaluate("found/a.csv truth/b.png --radius 1.5 --spacing 0.5 --json")["recall"] == 1
    assert evaluate("found/a.csv truth --radius 3 --json")["unscored_labels"] == 1


@pytest.mark.usefixtures("_two_images")
def test_an_image_that_a_table_leaves_out_is_not_guessed_at(evaluate):
    write_points("all.csv", {"a.png": np.array(POINTS)})
    assert "no row for b.png; pass --missing" in evaluate("all.csv truth --radius 1")
    assert evaluate("all.csv truth --radius 1 --missing empty --json")["recall"] == 0.5
    assert evaluate("all.csv truth --radius 1 --missing skip --json")["recall"] == 1
    assert "no label for b.png" in evaluate("truth all.csv --radius 1")
    assert evaluate("truth all.csv --radius 1 --missing empty --json")["precision"] == 0.5


@pytest.mark.usefixtures("_two_images")
@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("found truth", "needs --radius"),
        ("found truth --radius -1", "--radius must be"),
        ("found truth --radius 1 --tolerance 1", "takes no --tolerance"),
        ("found truth --radius 1 --spacing 1 1 1", "each of the 2 axes"),
        ("found truth --radius 1 --per-image found/a.csv", "would replace"),
        ("found/a.csv truth/b.png --radius 1 --protocol shapes", "belong to the points protocol"),
        ("found nowhere --radius 1", "nowhere: No such file"),
        ("found . --radius 1", "holds no CSV file or dot image"),
    ],
)
def test_mistakes_in_the_command(evaluate, command, message):
    before = Path("found/a.csv").read_text()
    assert message in evaluate(command)
    assert Path("found/a.csv").read_text() == before
