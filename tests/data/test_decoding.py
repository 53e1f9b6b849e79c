import gzip
import tracemalloc

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from keras_caption.errors import ConfigError, DataError
from keras_caption.progress import verbosity
from keras_caption.text_files import MAX_JSON_DEPTH, read_json, read_text

WESTERN = "name: “Größe” of a café – 5 €\nsecond line\n"


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_common_encodings_need_no_option(file_of, encoding, line_end):
    assert read_text(file_of(WESTERN.replace("\n", line_end).encode(encoding))) == WESTERN


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Собака бежит", "cp1251"),
        ("一只狗在跑", "gbk"),
        ("犬が芝生を走る", "shift_jis"),
    ],
)
def test_other_encodings_are_refused_rather_than_garbled(file_of, text, encoding):
    path = file_of(f"image,caption\na.jpg,{text}".encode(encoding))
    with pytest.raises(DataError, match=r"not text in UTF-8.*--encoding"):
        read_text(path)
    assert read_text(path, encoding).endswith(text)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"PK\x03\x04" + bytes(range(255)), "a workbook as CSV"),
        (gzip.compress(b"text" * 100, mtime=0)[:-12], "Cannot read"),
    ],
)
def test_what_is_not_text_is_named(file_of, content, message):
    with pytest.raises(DataError, match=message):
        read_text(file_of(content))


def test_an_unknown_encoding_is_named(file_of):
    with pytest.raises(ConfigError, match="'ansi-ish'"):
        read_text(file_of("text"), "ansi-ish")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("read", [read_text, read_json])
def test_the_limit_counts_unpacked_bytes(file_of, pack, read):
    assert int(read(file_of(pack(b"7".ljust(1000))), limit=1000)) == 7
    with pytest.raises(DataError, match="limit of 1,000 bytes"):
        read(file_of(pack(b"7".ljust(1001))), limit=1000)


def test_a_gzip_bomb_is_refused_without_being_kept(file_of):
    bomb = file_of(gzip.compress(b"a" * 2**20) * 900)
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match="limit of 200 to 1"):
            read_text(bomb)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


def test_a_table_of_chinese_labels_stays_utf8(file_of):
    text = "".join(f"{number}_693b08cb0e.jpg,狗\n" for number in range(10**9, 10**9 + 100))
    assert read_text(file_of(text)) == text


def test_a_text_too_short_to_judge_is_read_as_western_with_advice(file_of, capsys):
    with verbosity(True):
        read_text(file_of("Кот спит".encode("cp1251")))
    assert "Windows-1252. If that is wrong, save it as UTF-8" in capsys.readouterr().err


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\x1a\ufeff")))
@example("dog ✨")
@example("a,b,,,,;;|||\x1b[2J")
def test_utf8_is_never_taken_for_anything_else(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "utf8.txt"
    path.write_bytes(b"> " + text.encode())
    assert read_text(path) == "> " + text


@pytest.mark.parametrize("text", ["café", "a.jpg,Un élève à l'école, déjà âgé\n" * 50])
def test_short_or_heavily_accented_western_text_is_read(file_of, text):
    assert read_text(file_of(text.encode("cp1252"))) == text


def test_json_nests_up_to_the_limit(file_of):
    assert read_json(file_of("[" * MAX_JSON_DEPTH + '"[[{{"' + "]" * MAX_JSON_DEPTH))
    for depth in (MAX_JSON_DEPTH + 1, 200_000):
        with pytest.raises(DataError, match="limit of 64 levels"):
            read_json(file_of("[" * depth + "]" * depth))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1,\n "b": }', "line 2 column 7"),
        ('{"a": 1, "a": 2}', "'a' more than once"),
        ("{}\n\n{}", "line 3: more follows"),
        (" ", "is empty"),
    ],
)
def test_bad_json_is_located(file_of, text, message):
    with pytest.raises(DataError, match=message):
        read_json(file_of(text))
