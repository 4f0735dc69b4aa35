"""Lists of people, as spreadsheets save them."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamdiar.store.people_csv import LARGEST_FILE_BYTES, MOST_ROWS, SheetError, read_people

names = st.text("aZé日=+'\",;|\t <>\n", min_size=1).map(str.strip).filter(bool)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lists")
    (folder / "voices").mkdir()
    (folder / "voices" / "a.wav").touch()

    def read(text, encoding="utf-8"):
        (folder / "people.csv").write_bytes(text.encode(encoding))
        return read_people(folder / "people.csv")

    return read


@given(
    people=st.lists(names, min_size=1, max_size=4),
    delimiter=st.sampled_from(",;\t"),
    above=st.sampled_from([[], [[]], [["Guests, spring; key people"], ["", "", ""]], [["Key"]]]),
    case=st.sampled_from([str.lower, str.upper, str.title, " {} ".format]),
    blank=st.sampled_from([[], [[]], [["", "", ""]]]),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    newline=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_any_saved_form_reads_like_a_clean_one(
    read, people, delimiter, above, case, blank, quoting, newline, encoding
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=newline)
    writer.writerows([*above, map(case, ["name", "key", "party"])])
    for number, name in enumerate(people):
        writer.writerows([[name, f"00{number}", name], *blank])
    assert [(each.key, each.name, each.tags) for each in read(text.getvalue(), encoding)] == [
        (f"00{number}", name, [f"party={name}"]) for number, name in enumerate(people)
    ]


def test_rows_with_one_key_are_one_person(read):
    [person] = read('key,name,tags,File 1\na,,"x; y",voices\\a.wav\na,A,z\n')
    assert (person.row, person.name, person.tags) == (2, "A", ["x", "y", "z"])
    assert [file.parts[-2:] for file in person.files] == [("voices", "a.wav")]
    assert read("key,name\na,A")[0].tags is None
    assert read("key,name,party\na,A")[0].tags == []


@pytest.mark.parametrize(
    ("text", "faults"),
    [
        ("", ["rows 1 to 50: hold no header"]),
        ("id,name\na,A", ["rows 1 to 50: hold no header"]),
        ("Title\nkey,name\n,,\n", ["row 2: is the header, and nobody"]),
        ("key,name,NAME\na,A,B", ["row 1: has two name columns"]),
        ('key,name\na,"two\nlines"\n\n,B\nTotal: 2', ["row 4: has no key", "row 5: has nothing"]),
        ("key,name\na,Smith, John", ["row 2: 'John' is in column 3, which has no heading"]),
        ("key,name\na,A\na,B", ["row 3: gives a another name than row 2"]),
        ('key,name\na,A\nb,"B\nc,C', ["row 3: has a quote that is not closed"]),
        ("key,name\n" + "a" * LARGEST_FILE_BYTES, ["is over 10 MB"]),
        ("key,name" + "," * 16_000 + "\na,A" * MOST_ROWS, ["has over 100,000 rows"]),
        ("key,name" + "\n,A" * 500, ["row "] * 100 + ["row 102: was not read"]),
    ],
    ids=range(11),
)
def test_each_fault_is_given_with_its_row(read, text, faults):
    with pytest.raises(SheetError) as caught:
        read(text)
    assert all(map(str.startswith, caught.value.args, faults))
    assert len(caught.value.args) == len(faults)


def test_another_encoding_is_read_when_it_is_named(read, tmp_path):
    with pytest.raises(SheetError, match=r"row 3: is not utf-8 text.*--encoding"):
        read("key,name\na,A\nb,Zoé", "cp1252")
    (tmp_path / "list.csv").write_text("key\tname\nb\tZoé", "utf-16")
    assert read_people(tmp_path / "list.csv", "utf-16")[0].name == "Zoé"
