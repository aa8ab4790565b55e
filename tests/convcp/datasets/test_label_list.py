import pytest

from convcp.datasets import read_labels
from convcp.errors import InputError


@pytest.mark.parametrize(
    "text",
    [
        "8\n0\n3\n",
        "\ufeff8\r\n\r\n0\r\n3",
        " 8,\t0;\u00a03,",
        "[8, 0, 3]",
        '"8"\n"0"\n"3"\n',
        "# round digits, 1st try\n8  # eight\n0\n03\n",
        "8.000000000000000000e+00\n0.0\n3.0\n",
    ],
)
def test_labels_as_people_write_them(tmp_path, text):
    (tmp_path / "labels").write_bytes(text.encode())
    assert read_labels(tmp_path / "labels") == [8, 0, 3]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "can't read"),
        (b"# none\n", "no labels"),
        (b"1\ncat\n", "line 2: 'cat'"),
        (b"0-4", "'0-4'"),
        (b"-1", "'-1'"),
        (b"1.5", "'1.5'"),
        (b"1,#DIV/0!,3", "'#DIV/0!'"),
        (b"1\n#N/A\n3", "'#N/A'"),
        (b"nan", "'nan'"),
        (b"1\n2\n1\n", "line 3: label 1 is already on line 1"),
        ("1\n2\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_unclear_files_are_refused(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "labels").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_labels(tmp_path / "labels")
