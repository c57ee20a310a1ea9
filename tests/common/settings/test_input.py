import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlathlon import InputError
from rlathlon.common.files import as_text, atomic_file
from rlathlon.common.inputs.fingerprints import digest
from rlathlon.common.settings.documents import parse_document, read_document
from rlathlon.common.settings.quantities import parse_count, parse_seconds

plain_data = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(10**12), 10**12)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text("aé 1:#no"),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text("ab1", min_size=1), inner, max_size=4),
)


@given(plain_data)
def test_json_reads_as_json_does(data):
    assert parse_document(json.dumps(data, indent=1), "file").data == data


def test_scalars_as_people_write_them():
    text = "[3e-4, 1e6, 1_000, .5, -2, 010, yes, No, 'no', \"1\", ~, 100k, !!float 1e3, lin_3e-4]"
    expected = [3e-4, 1e6, 1000, 0.5, -2, 10, True, False, "no", "1", None, "100k", 1000.0, "lin_3e-4"]
    assert repr(parse_document(text, "file").data) == repr(expected)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_however_saved(tmp_path, encoding):
    path = tmp_path / "a suite é.yaml"
    path.write_bytes("a: &base {x: 1, y: é}\r\nb:\r\n  <<: *base\r\n  x: 2\r\n".encode(encoding))
    assert read_document(path).data == {"a": {"x": 1, "y": "é"}, "b": {"x": 2, "y": "é"}}


@given(st.text("abc éüß“€µ°±αλ日本м😀✓→≤─┌", max_size=12), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_unicode_is_never_taken_for_windows_1252(label, encoding):
    for text in (label, f"name: suite\ntasks: [classic/CartPole]\nlabel: ppo{label}\n"):
        assert as_text(text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "file:3: a: is given twice"),
        ("a: 1\nb: [1, 2\nc: 3", "file:3: not valid YAML"),
        ("a: !!python/object/apply:os.getcwd []", "file:1: a: the tag"),
        ("a: &a [*a]", "Check the anchors"),
        ("a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(9)), "Check the anchors"),
    ],
)
def test_bad_yaml_is_refused_with_its_place(text, message):
    with pytest.raises(InputError, match=message):
        parse_document(text, "file")


@pytest.mark.parametrize(
    ("text", "count"), [("20k", 20_000), ("1.1M", 1_100_000), ("1e6", 10**6), (2e3, 2000), ("1_000", 1000)]
)
def test_counts(text, count):
    assert parse_count(text) == count


@pytest.mark.parametrize("text", ["1.5", 0.5, True, "ten", "1,000", float("inf"), None, "5min"])
def test_what_is_no_count(text):
    with pytest.raises(ValueError, match="whole number"):
        parse_count(text)


def test_durations():
    assert [parse_seconds(text) for text in ("5min", "30 s", "1.5h", "5k", 5)] == [300, 30, 5400, None, None]


def test_a_digest_ignores_spelling_and_follows_a_files_contents(tmp_path):
    assert digest({"a": 1.0, "b": (1, 2)}) == digest({"b": [1, 2], "a": 1}) != digest({"a": True, "b": [1, 2]})
    for name, text in (("one", "x"), ("copy", "x"), ("other", "y")):
        (tmp_path / name).write_text(text)
    assert digest(str(tmp_path / "one")) == digest(str(tmp_path / "copy")) != digest(str(tmp_path / "other"))


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")

    def write_half():
        with atomic_file(tmp_path / "file") as file:
            file.write(b"half")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        write_half()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]


def test_text_pasted_from_a_web_page_and_escaped_emoji():
    text = 'a:\n\xa0\xa0-\xa0b:\xa0[1,\xa02]\nc: "\\ud83d\\ude00\xa0x"'
    assert parse_document(text, "file").data == {"a": [{"b": [1, 2]}], "c": "\U0001f600\xa0x"}
