import pytest

from gateseg.core.errors import InputError
from gateseg.io.labels.corner_csv import read_corner_csv

GATE = [[1.5, -2], [1097, 4], [5, 6], [7, 8]]


def read(tmp_path, text):
    (tmp_path / "corners.csv").write_text(text, encoding="utf-8", newline="")
    return {
        name: [quad.tolist() for quad in quads] for name, quads in read_corner_csv(tmp_path / "corners.csv").items()
    }


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg,1.5,-2,1097,4,5,6,7,8\nb.jpg",
        "b.jpg\na.jpg, 1.5, \N{MINUS SIGN}2, 1097, 4, 5, 6, 7, 8",
        "\ufeffsep=;\r\nFlight 3\r\n\r\na.jpg;1,5;-2;1097;4;5;6;7;8\r\nb.jpg;;;;;;;;\r\n",
        "# name and corners\na.jpg 1.5 -2 1097 4 5 6 7 8\nb.jpg\n",
        '"a.jpg"\t"1.5"\t"-2"\t"1097"\t"4"\t"5"\t"6"\t"7"\t"8"\nb.jpg',
        "image,x1,x2,x3,x4,y1,y2,y3,y4\na.jpg,1.5,1097,5,7,-2,4,6,8\nb.jpg",
        ",file,TL_y,TL_x,TR_y,TR_x,BR_y,BR_x,BL_y,BL_x,note\n0,a.jpg,-2,1.5,4,1097,6,5,8,7,far\n1,b.jpg,,,,,,,,,none",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text) == {"a.jpg": [GATE], "b.jpg": []}


def test_one_gate_among_many_negatives(tmp_path):
    gates = read(tmp_path, "a.jpg,1.5,-2,1097,4,5,6,7,8\n" + "".join(f"n{number}.jpg\n" for number in range(200)))
    assert gates["a.jpg"] == [GATE] and len(gates) == 201


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a.jpg,1.5,-2,"1,097",4,5,6,7,8', "1,097 could be thousands"),
        ("a.jpg;1,5;-2;1.097;4;5;6;7;8", "1.097 could be thousands"),
        ("a.jpg,1,2,3,4,5,6,7,8\nb.jpg,1,2,3,,5,6,7,8", "line 2: '' is not a number"),
        ("a.jpg,1,2,3,4,5,6,7,8\nb.jpg,1,2,3,4,5,6", "line 2: it has 6 numbers"),
        ('a.jpg,1,2,3,4,5,6,7,8\n"b.jpg\nc.jpg,1,2,3,4,5,6,7,8', "line 2: a quotation mark"),
        ("Dear team,\nthe labels follow", "not a corner table"),
    ],
)
def test_a_doubtful_table_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
