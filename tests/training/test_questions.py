import json

import pytest

from envhost_agents.training import TrainingError
from envhost_agents.training.questions import Question, agreement, load_questions

ROWS = [Question("Qué, then?", "None"), Question("How much?", "10000")]
TABLE = 'Question, Answer \r\n"Qué, then?",None\r\nHow much?,10000\r\nUnanswered,\r\n'
RECORDS = [{"input": row.text, "answers": {"text": [row.answer]}} for row in ROWS]


@pytest.mark.parametrize(
    ("reply", "answer", "f1"),
    [
        ("more than 10000", "More than $10,000.", 1),
        ("$10,001", "$10,000", 0),
        ("31 CFR 1010.311", "31 CFR 1010.410", 2 / 3),
        ("structuring structuring structuring", "structuring", 0.5),
        ("De\u0301cret", "décret", 1),
        ("", "The", 0),
    ],
)
def test_agreement_is_the_f1_of_words(reply, answer, f1):
    assert agreement(reply, answer) == pytest.approx(f1)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a[1].CSV", TABLE.encode("utf-8-sig")),
        ("a.csv", TABLE.replace(",", ";").replace("é;", "é,").encode("cp1252")),
        ("a.tsv", TABLE.replace(",", "\t").replace("é\t", "é,").encode("utf-16")),
        ("a.json", json.dumps(RECORDS, indent=2).encode()),
        ("a.jsonl", "\n\n".join(map(json.dumps, RECORDS)).encode()),
    ],
)
def test_columns_are_found_by_name_in_files_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert load_questions(str(tmp_path / name)) == ROWS


def test_a_set_that_does_not_fit_says_what_it_has(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("rule,text\nWhat?,This.\n")
    with pytest.raises(TrainingError, match=r"no question column .* its columns are rule, text"):
        load_questions(str(path))
    assert load_questions(str(path), "rule", "text") == [Question("What?", "This.")]
    with pytest.raises(TrainingError, match="there is no file"):
        load_questions(str(tmp_path / "b.csv"))
    for content, message in [("{", "not JSON"), ("\n", "is empty")]:
        (tmp_path / "c.json").write_text(content)
        with pytest.raises(TrainingError, match=message):
            load_questions(str(tmp_path / "c.json"))
