import codecs
import csv
import io

import pytest

from envhost_aegis.ofac import SdnError, read_sdn
from harness.tools import outside_data

PERSON = (
    "DOB 12 Jan 1970; alt. DOB circa 1972; alt. DOB 1965 to 1967; POB Nowhere; nationality Freedonia; "
    "alt. nationality Sylvania; a.k.a. 'ABU SA'ID'; Passport 123 (Freedonia); a.k.a. 'THE HERON'."
)
LONG = "Website x; " * 90 + "a.k.a. 'FIRST HALF'."


def record(number, name, kind="-0- ", remarks="-0- ", flag="-0- "):
    return f'{number},"{name}",{kind},"SDGT] [IRGC",{"-0- ," * 5}{flag},-0- ,{remarks}'


FILES = {
    "sdn.csv": [
        record(1, "VARDAR, Goran", '"individual"', f'"{PERSON}"'),
        record(2, "BLUE HERON", '"vessel"', flag='"Malta"'),
        record(3, 'ÉTOILE ""NORD"" SA', remarks=f'"{LONG[:1000]}"'),
    ],
    "alt.csv": ['1,7,"aka","PETROV, Goran",-0- ', '3,8,"fka","ETOILE LTD.",-0- '],
    "add.csv": ['1,4,-0- ,"Town","Freedonia",-0- ', "2,5,-0- ,-0- ,-0- ,-0- "],
    "sdn_comments.csv": [f'3,"{LONG[1000:]}"'],
}


@pytest.fixture
def folder(tmp_path):
    for name, rows in FILES.items():
        (tmp_path / name).write_bytes("".join(f"{row}\r\n" for row in rows).encode() + b"\x1a")
    return tmp_path


def test_a_person_a_vessel_and_a_company(folder):
    person, vessel, company = read_sdn(str(folder))
    assert person == {
        "name": "VARDAR, Goran",
        "aliases": ["PETROV, Goran"],
        "weak_aliases": ["ABU SA'ID", "THE HERON"],
        "birth_dates": ["12 Jan 1970", "circa 1972", "1965 to 1967"],
        "countries": ["Freedonia", "Sylvania"],
        "kind": "individual",
        "programs": ["SDGT", "IRGC"],
        "reference": "1",
    }
    assert (vessel["aliases"], vessel["countries"]) == ([], ["Malta"])
    assert (company["name"], company["kind"]) == ('ÉTOILE "NORD" SA', "entity")
    assert company["weak_aliases"] == ["FIRST HALF"], "the remarks are cut inside it"


def test_the_published_files():
    entries = read_sdn(outside_data("ofac"))
    totals = [sum(len(entry[key]) for entry in entries) for key in ("aliases", "weak_aliases")]
    assert (len(entries), *totals) == (399, 533, 58)
    bank = next(entry for entry in entries if entry["reference"] == "306")
    assert (bank["aliases"], bank["weak_aliases"]) == (["NATIONAL BANK OF CUBA"], ["BNC"])
    assert "-0-" not in str(entries)


def with_semicolons(data):
    out = io.StringIO()
    csv.writer(out, delimiter=";").writerows(csv.reader(io.StringIO(data.decode())))
    return out.getvalue().encode()


SAVES = {
    "lf": lambda data: data.replace(b"\r\n", b"\n"),
    "bom": lambda data: codecs.BOM_UTF8 + data,
    "no last byte": lambda data: data.rstrip(b"\x1a"),
    "no last line end": lambda data: data.rstrip(b"\x1a\r\n"),
    "blank lines": lambda data: data + b"\r\n\r\n",
    "trimmed nulls": lambda data: data.replace(b"-0- ", b"-0-"),
    "windows-1252": lambda data: data.decode().encode("cp1252"),
    "utf-16": lambda data: data.decode().encode("utf-16"),
    "semicolons": with_semicolons,
}


@pytest.mark.parametrize("published", [False, True])
@pytest.mark.parametrize("save", SAVES)
def test_files_saved_again_under_upper_case_names_give_the_same_records(folder, tmp_path_factory, save, published):
    source, copy = outside_data("ofac") if published else folder, tmp_path_factory.mktemp("copy")
    for path in source.iterdir():
        (copy / path.name.upper()).write_bytes(SAVES[save](path.read_bytes()))
    assert read_sdn(copy) == read_sdn(source)


@pytest.mark.parametrize("encoding", ["cp1251", "utf-8", "utf-16"])
def test_cyrillic_is_read_as_cyrillic(folder, encoding):
    (folder / "alt.csv").write_bytes('1,7,"aka","Горан Петров",-0- \r\n\x1a'.encode(encoding))
    assert read_sdn(folder)[0]["aliases"] == ["Горан Петров"]


@pytest.mark.parametrize("name", FILES)
def test_a_missing_file_is_named(folder, name):
    (folder / name).unlink()
    with pytest.raises(SdnError, match=f"{name} is missing"):
        read_sdn(folder)


def test_comments_are_not_needed_when_no_remark_goes_on(folder):
    (folder / "sdn_comments.csv").unlink()
    (folder / "sdn.csv").write_text("\n".join(record(number, "HERON") for number in (1, 2, 3)))
    assert len(read_sdn(folder)) == 3


def test_empty_files_and_a_wrong_folder_do_not_pass_in_silence(folder):
    (folder / "alt.csv").write_text("")
    with pytest.warns(UserWarning, match=r"alt\.csv is empty"):
        read_sdn(folder)
    (folder / "sdn.csv").write_text("")
    with pytest.raises(SdnError, match=r"sdn\.csv has no records"):
        read_sdn(folder)
    with pytest.raises(SdnError, match="nowhere is not a folder"):
        read_sdn(folder / "nowhere")


@pytest.mark.parametrize(
    ("name", "row", "message"),
    [
        ("sdn.csv", '4,"SHORT",-0- ', "line 4: expected 12 fields, found 3"),
        ("sdn.csv", record(4, "LONG") + ",more", "line 4: expected 12 fields, found 13"),
        ("sdn.csv", '4,"NEVER CLOSED', "line 4: broken quoting"),
        ("sdn.csv", record("ent_num", "NAME"), "line 4: 'ent_num' is not a record number"),
        ("sdn.csv", record(1, "AGAIN"), "line 4: record 1 appears twice"),
        ("sdn.csv", record(4, "-0- "), "line 4: record 4, name"),
        ("sdn.csv", record(4, "ANA", remarks='"DOB 31 Feb 1970."'), "line 4: record 4, birth_dates: .*31 Feb 1970"),
        ("alt.csv", '9,9,"aka","ORPHAN",-0- ', r"line 3: sdn\.csv has no record 9"),
        ("alt.csv", '1,9,"aka",-0- ,-0- ', "line 3: the alias has no name"),
        ("add.csv", "1,9", "line 3: expected 6 fields"),
    ],
)
def test_a_broken_row_is_named(folder, name, row, message):
    (folder / name).write_text("\n".join([*FILES[name], row]), encoding="utf-8")
    with pytest.raises(SdnError, match=f"{name}, {message}"):
        read_sdn(folder)
