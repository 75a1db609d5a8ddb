"""Question files as people save them give the same rows as clean ones, or a message that names the cause."""

import copy
import csv
import datetime
import decimal
import io
import json
import sys

import pyarrow
import pytest
from pyarrow import parquet

from envhost import Dataset, DatasetError, Questions
from harness.tools import outside_data

PAIRS = [
    ("Which Python, of those in the café’s list?", "3.10"),
    ('Who is "the" agent;\nand why?', "007"),
    ("What does Python print?", "None"),
    ("How much is it in €?", "1,000"),
]
RECORDS = [{"question": question, "answer": answer} for question, answer in PAIRS]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def table(separator=",", header=("question", "answer"), rows=PAIRS, **options):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, **{"lineterminator": "\n", **options}).writerows([header, *rows])
    return out.getvalue()


@pytest.fixture
def load(tmp_path):
    def load(name, content, kind=Questions, **more):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return kind(tmp_path / name, holdout=0, **more)

    return load


def pairs(dataset):
    return [(row["question"], *row["answers"]) for row in dataset.rows()]


SAVES = {
    "clean.csv": table(),
    "odd[1]*.CSV": table(),
    "bom.csv": table().encode("utf-8-sig"),
    "crlf.csv": table().replace("\n", "\r\n"),
    "cr.csv": table().replace("\n", "\r"),
    "windows.csv": table(";").encode("cp1252"),
    "unicode.txt": table("\t").encode("utf-16"),
    "big-endian.tsv": ("\ufeff" + table("\t")).encode("utf-16-be"),
    "tabs.csv": table("\t"),
    "commas.tsv": table(),
    "pipes.csv": table("|"),
    "quoted.csv": table(quoting=csv.QUOTE_ALL),
    "stated.csv": "sep=;\n" + table(";"),
    "capitals.csv": table(header=(" Question", "ANSWER ")),
    "swapped.csv": table(header=("answer", "question"), rows=[pair[::-1] for pair in PAIRS]),
    "titled.csv": "Quiz, spring term\nExported by the office,\n\n" + table(),
    "blank.csv": "\n" + table(rows=[PAIRS[0], ("", ""), (), *PAIRS[1:], ("", "")]),
    "padded.csv": table(header=("", "question", "answer", "", ""), rows=[("", *pair, "", "") for pair in PAIRS]),
    "joined.csv": table(rows=PAIRS[:2]) + table(rows=PAIRS[2:]),
    "appended.csv": table(rows=PAIRS[:2]).encode("utf-8-sig") + table(rows=PAIRS[2:]).encode("utf-8-sig") + b"\x1a",
    "aligned.csv": table(quoting=csv.QUOTE_ALL).replace('","', '" , "').replace('"\n', '" \n'),
    "appended.jsonl": b"".join(line.encode("utf-8-sig") for line in LINES.splitlines(True)) + b"\x1a",
    "clean.jsonl": LINES,
    "bom.jsonl": LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "powershell.jsonl": LINES.encode("utf-16"),
    "windows.jsonl": LINES.encode("cp1252"),
    "lines.json": LINES.strip(),
    "list.json": json.dumps(RECORDS),
    "list.jsonl": json.dumps(RECORDS, indent=2),
    "pretty.jsonl": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "unquoted.jsonl": LINES.replace('"3.10"', "3.10"),
}


@pytest.mark.parametrize("name", SAVES)
def test_a_file_gives_the_same_rows_however_it_was_saved(load, name):
    dataset = load(name, SAVES[name])
    assert pairs(dataset) == PAIRS
    assert dataset.digest == Questions(RECORDS, holdout=0).digest


@pytest.mark.parametrize(
    ("encoding", "pair"),
    [
        *((name, ("Какой город — столица Франции?", "Париж")) for name in ("cp1251", "utf-8", "utf-16")),
        ("cp1252", ("What is 3 × 4, and half of 1?", "12 and ½")),
        ("cp1252", ("12 × 7", "84")),
        ("cp1252", ("36 MÜLLER -0-", "£5")),
        ("cp1252", ("Wie groß ist München?", "310 km²")),
        ("cp932", ("日本の首都はどこですか。", "東京")),
    ],
)
def test_letters_are_right_and_an_encoding_that_was_guessed_is_named(load, encoding, pair):
    dataset = load("a.csv", table(rows=[pair]).encode(encoding))
    assert pairs(dataset) == [pair]
    assert ["is not UTF-8" in note for note in dataset.notes] == [True] * encoding.startswith("cp")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_come_late(load, encoding):
    content = table(rows=[("word " * 1000, "x")] * 300 + [("Who?", "José")]).encode(encoding)
    assert pairs(load("a.csv", content))[-1] == ("Who?", "José")


SURROUNDINGS = {
    "none": "",
    "prose": "How many eggs are left at the end of the day,some of them\n" * 2000,
    "figures": "".join(f"{number} + {number * 7},{number * 8}\n" for number in range(300)),
    "capitals": "AEROCARIBBEAN AIRLINES LTD,-0- CUBA\n" * 500,
}


@pytest.mark.parametrize("around", SURROUNDINGS)
def test_a_few_letters_are_right_whatever_surrounds_them(load, around):
    western = ["José", "café", "£5", "€10", "3 × 4", "km²", "Größe", "São Paulo", "it’s", "Il va à Paris", "ØRSTED Ü"]
    russian = ["Париж", "ООО Ромашка", "Сколько будет два плюс два?"]
    for encoding, texts in [("cp1252", western), ("cp1251", russian), ("utf-16", [western[-1], "😀 東京"])]:
        for text in texts:
            content = f"question,answer\n{SURROUNDINGS[around]}Who is it?,{text}\n".encode(encoding)
            assert pairs(load("a.csv", content))[-1] == ("Who is it?", text)


@pytest.mark.parametrize("start", ["", "x", "xx"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp932"])
def test_a_letter_may_lie_across_the_end_of_what_is_looked_at(load, encoding, start):
    rows = [(start + "Where?", "x"), *[("日本の首都はどこですか。" * 50, "東京")] * 1000]
    assert pairs(load("a.csv", table(rows=rows).encode(encoding))) == rows


def test_values_stay_as_they_were_typed(load):
    [row] = load("a.jsonl", '{"a": 3.10, "b": [1e3, 12345678901234567890123], "c": NaN, "d": true}', Dataset).rows()
    assert str(copy.deepcopy(row)) == "{'a': 3.10, 'b': [1e3, 12345678901234567890123], 'c': None, 'd': True}"
    assert row["a"] * 2 == 6.2
    [row] = load("a.csv", "Prices\nitem;cost;code;note\ntea;3,10;007;NA\n", Dataset).rows()
    assert row == {"item": "tea", "cost": "3,10", "code": "007", "note": "NA"}
    assert list(load("a.csv", "word\nsalt; pepper\n", Dataset).rows()) == [{"word": "salt; pepper"}]
    assert list(load("a.csv", "code,out\n    pass, 1\n", Dataset).rows()) == [{"code": "    pass", "out": " 1"}]
    assert list(load("a.csv", "code, out\npass, 1\n", Dataset).rows()) == [{"code": "pass", "out": "1"}]
    assert list(load("a.csv", 'a,b\n"""Hi"" , I said" ,1\n', Dataset).rows()) == [{"a": '"Hi" , I said', "b": "1"}]


def test_the_header_may_start_with_pandas_nameless_index(load):
    assert [row["text"] for row in load("a.csv", ",text\n0,a\n1,b\n", Dataset).rows()] == ["a", "b"]


@pytest.mark.parametrize(
    ("column", "text"),
    [
        (pyarrow.array([decimal.Decimal("3.10")]), "3.10"),
        (pyarrow.array([0.1], pyarrow.float32()), "0.1"),
        (pyarrow.array([2**60 + 1]), str(2**60 + 1)),
        (pyarrow.array([datetime.date(2024, 2, 1)]), "2024-02-01"),
        (pyarrow.array([["007"]]), "007"),
    ],
)
def test_parquet_keeps_its_values(tmp_path, column, text):
    parquet.write_table(pyarrow.table({"question": ["What?"], "answer": column}), tmp_path / "a.parquet")
    assert pairs(Questions(tmp_path / "a.parquet", holdout=0)) == [("What?", text)]


def said(role, content):
    return {"role": role, "content": content}


@pytest.mark.parametrize(
    ("row", "pair"),
    [
        ({"instruction": "Translate.", "input": "Hund", "output": "dog"}, ("Translate.\n\nHund", "dog")),
        ({"instruction": "Name one.", "input": "", "output": "Two"}, ("Name one.", "Two")),
        ({"instruction": "Who?", "context": "Ada did.", "response": "Ada"}, ("Who?\n\nAda did.", "Ada")),
        ({"prompt": [said("user", "Who?")], "completion": [said("assistant", "Ada")]}, ("Who?", "Ada")),
        ({"prompt": [said("user", [{"type": "text", "text": "Who?"}])], "answer": "Ada"}, ("Who?", "Ada")),
        ({"prompt": [said("user", "Sum?")], "reward_model": {"style": "rule", "ground_truth": 7}}, ("Sum?", "7")),
        (
            {"messages": [said("system", "Be brief."), said("user", "Who?"), said("assistant", "Ada")]},
            ("Be brief.\n\nWho?", "Ada"),
        ),
        (
            {"messages": [said("user", "Hi"), said("assistant", "Yes?"), said("user", "Who?"), said("assistant", "I")]},
            ("User: Hi\n\nAssistant: Yes?\n\nUser: Who?", "I"),
        ),
        ({"conversations": [{"from": "human", "value": "Who?"}, {"from": "gpt", "value": "Ada"}]}, ("Who?", "Ada")),
        ({"question": "Who?", "answers": {"text": ["Ada", "Ada", "Lady L"]}}, ("Who?", "Ada", "Lady L")),
        ({"problem": "Sum?", "solution": "It is 3 + 4.", "answer": 0}, ("Sum?", "0")),
        ({"messages": [said("user", "Sum?"), said("assistant", "3 + 4 = 7")], "answer": 7}, ("Sum?", "7")),
        ({"question": ["Who?"], "answer": {"value": "Ada", "aliases": ["Lady L"]}}, ("Who?", "Ada", "Lady L")),
        ({"question": "Is it?", "answer": False}, ("Is it?", "false")),
    ],
)
def test_the_usual_shapes_of_rows(load, row, pair):
    assert pairs(load("a.jsonl", json.dumps(row))) == [pair]


def test_columns_can_be_named_and_joined(load):
    dataset = load("a.csv", "Our quiz,2024,\ntext,ask,key\nAda did.,Who?,Ada\n", question=["text", "ASK"], answer="key")
    assert pairs(dataset) == [("Ada did.\n\nWho?", "Ada")]


@pytest.mark.parametrize(
    ("name", "content", "note"),
    [
        (
            "a.csv",
            "question,answer\nA?,1\n" + "B?,\n" * 7,
            "has no answer (line 3, line 4, line 5, line 6, line 7 and 2",
        ),
        ("a.csv", 'question,answer\n"A\nB?",1\n,2\n', "has no question (line 4)"),
        ("a.jsonl", json.dumps({"prompt": [said("user", "A?"), said("gpt", "1")], "answer": 1}), "left out the reply"),
        ("a.csv", "Quiz\nquestion,answer\nA?,1\n", "above the header (line 1)"),
        (
            "a.csv",
            "question,answer,topic\nA?,1\n",
            "fewer values than the header, so its last columns are empty (line 2)",
        ),
        ("a.csv", "question,context,answer\nA?,B,1\n", "neither includes the text of 'context'"),
        ("a.csv", "question,answer,answer\nA?,1,2\n", "the later one is read as 'answer (3)'"),
        ("a.csv", "question,answer,\nA, or B?,1\n", "neither includes the text of 'column 3'"),
        ("a.tsv", 'question\tanswer\n"Emma" is by whom?\tAusten\n', "so they are read as text (line 2)"),
        ("a.jsonl", '{"question": "A?", "answer": 1}\n{"question": "B?", "answr": 2}', "has no answer (line 2)"),
    ],
)
def test_nothing_is_left_out_in_silence(load, caplog, name, content, note):
    dataset = load(name, content)
    assert (dataset.sizes["test"], dataset.notes) == (1, caplog.messages)
    assert note in "\n".join(dataset.notes)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "question,answer\nOne, two?,3\nFour, five?,6\n", "line 2: it has 3 values, and the header has 2"),
        ("a.csv", 'question,answer\nA?,1\n"B?,2\nC?,3\n', "line 3: unexpected end of data; a value in double quotes"),
        (
            "a.csv",
            "What is 2+2?,4\nAnd 3+3?,6\n",
            "no question column .* its columns are What is 2.2., 4. Put a header",
        ),
        ("a.csv", "question,result\nA?,1\n", "no answer column"),
        ("a.csv", "question,answer\n", "it has no rows"),
        ("a.csv", "question,answer\nA?,\n", "no row with text in both 'question' and 'answer'"),
        ("a.csv", "question,answer\nA?,1\n".encode("utf-16-le"), "save it as UTF-8"),
        ("a.csv", b"PK\x03\x04\x00\x00\xff\xfe" * 20, "save it as UTF-8"),
        ("a.xlsx", "PK", "save a spreadsheet as CSV"),
        ("a.parquet", "question,answer", "cannot be read as Parquet"),
        ("a.jsonl", "", "is empty"),
        ("a.jsonl", f"```json\n{LINES}```", "line 1: this is not JSON .*at '```json'"),
        ("a.jsonl", LINES[:-9], "line 4: this is not JSON"),
        ("a.jsonl", LINES + "{'question': 'A?'}\n", "line 5: this is not JSON"),
        ("a.json", json.dumps(RECORDS, indent=1)[:-1], "has no closing ]"),
        ("a.json", '["A?", "B?"]', "line 1: a row must be an object"),
        ("a.json", '{"question": {"0": "A?"}, "answer": {"0": 1}}', "'question' contains a dict"),
        ("a.json", '{"question": ["A?", "B?"], "answer": [1, 2]}', "'question' contains a list"),
        ("a.jsonl", '{"question": "A?", "answer": 1, "answer": 2}', "line 1: the key 'answer' appears twice"),
        ("a.jsonl", '{"question": "A\\ud83d?", "answer": 1}', "line 1: the row cannot be stored"),
        ("a.jsonl", "[" * 5000, "line 1: maximum recursion"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_file_that_cannot_be_read_says_why_and_where(load, name, content, message):
    with pytest.raises(DatasetError, match=f"{name}: .*{message}"):
        load(name, content)


def test_a_missing_file_and_a_missing_library_are_named(load, monkeypatch):
    with pytest.raises(DatasetError, match=r"questions\.csv: there is no file"):
        Dataset("questions.csv")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(DatasetError, match="pip install pyarrow"):
        load("a.parquet", "")


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (
            "dataset-alpaca/alpaca.jsonl",
            [("Name the capital.\n\nFrance", "Paris"), ("Name a prime.", "Seven"), ("Name a colour.", "Red")],
        ),
        ("dataset-chat-rows/chat.jsonl", [("Who files it?", "The bank")]),
        (
            "dataset-numbers-retyped/numeric.csv",
            [("Which Python?", "3.10"), ("Which agent?", "007"), ("Which section?", "1010.310")],
        ),
    ],
)
def test_files_that_were_once_misread(path, expected):
    assert pairs(Questions(outside_data("failing", path), holdout=0)) == expected


def test_a_decimal_comma_stays_as_typed_and_is_named(load):
    dataset = load("de.csv", "Question;Answer\nWas ist 1+0,125?;1,125\n")
    assert pairs(dataset) == [("Was ist 1+0,125?", "1,125")]
    assert ["decimal comma" in note and "line 2" in note for note in dataset.notes] == [True]
    assert load("us.csv", table()).notes == []
