import pytest
from hypothesis import given
from hypothesis import strategies as st

from asyncrl.config.files import parse_yaml, read_config, to_yaml
from asyncrl.errors import InputError

TEXT = "# für später\noptimizer:\n  learning_rate: 1e-4  # lower\n"
LAUGHS = "a0: &a0 [1, 1, 1, 1]\n" + "".join(
    f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}, *a{i - 1}]\n" for i in range(1, 40)
)


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        b"---\n" + TEXT.encode() + b"...\n",
        b'{\n\t"optimizer": {\n\t\t"learning_rate": 1e-4\n\t}\n}',
    ],
)
def test_files_as_people_save_them(tmp_path, data):
    (tmp_path / "file").write_bytes(data)
    assert read_config(tmp_path / "file") == {"optimizer": {"learning_rate": 0.0001}}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seed: 1\nseed: 2", 'line 2: found duplicate key "seed"'),
        ('{"seed": 1, "seed": 2}', "duplicate key"),
        ("env:\n\tname: CartPole", "line 2.*not tabs"),
        ("env:\n  name:\xa0CartPole\n  frame_size: 9", "Line 2 has a no-break space"),
        ("- a\n- b", "key: value"),
        ("a: !!python/object/apply:os.getcwd []", "begins with . or !"),
        ("a: !!int seven", "not valid YAML"),
        ("a: \0", "not valid YAML"),
        ("#" * 70_000, "larger than 64 KiB"),
        ("[" * 30_000, "nested more than 16"),
        (LAUGHS, "more than 10,000 values"),
        ("a: &a [*a]", "more than 10,000 values"),
    ],
    ids=lambda value: value[:20],
)
def test_refused_files(tmp_path, text, cause):
    (tmp_path / "file").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_config(tmp_path / "file")


def test_json_may_have_comments(tmp_path):
    (tmp_path / "file.json").write_text('{\n// "b": 2,\n"a": "http://x\\"//" // why\n}')
    assert read_config(tmp_path / "file.json") == {"a": 'http://x"//'}


def test_unreadable_files(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_config(tmp_path / "file")
    (tmp_path / "file").write_bytes("seed: 1\nenv: café".encode("cp1252"))
    with pytest.raises(InputError, match="is not UTF-8 text"):
        read_config(tmp_path / "file")


def test_words_and_dates_stay_text():
    assert parse_yaml("[no, 2024-01-02, '1:30', 010]", "") == ["no", "2024-01-02", "1:30", 10]


def test_small_numbers_are_written_so_that_older_yaml_readers_see_numbers():
    assert to_yaml({"b": 1e-5, "a": 2.5e-7}) == "b: 1.0e-05\na: 2.5e-07\n"


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
        lambda items: st.lists(items, max_size=3) | st.dictionaries(st.text(), items, max_size=3),
        max_leaves=8,
    )
)
def test_what_is_written_reads_back(value):
    assert parse_yaml(to_yaml({"key": value}), "") == {"key": value}
