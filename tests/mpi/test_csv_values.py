"""CSV values that could be lost or misread: late codes, nulls, formatted text and totals."""

import contextlib
import csv
import gzip
import io
import itertools
import random
import re
import warnings
from datetime import UTC, date, datetime, time

import pyarrow as pa
import pyarrow.csv
import pytest
from scanning import scanned, write

import mrgraph as mr
from harness import on_ranks
from mrgraph.runtime.io.sources.csv_dialect import Dialect

PRICES = 'item,day,price\nb,02/03/2024,"1,234.50"\na,13/01/2024,"12,000.00"\n'


def shared(folder, name, content):
    """Writes a file that every rank writes alike, and returns once all have done so."""
    path = write(folder, f".{mr.rank()}.tmp", content).rename(folder / name)
    mr.from_local([0]).compute()
    return path


@contextlib.contextmanager
def recorded_warnings():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", mr.MrgraphWarning)
        yield caught


@pytest.mark.parametrize(
    ("first", "late"),
    [
        ("1", "01000"),
        ("1", '" 007"'),
        ("1", "0x1F"),
        ("1.5", "008.45"),
        ("1.5", "-9007199254740993"),
        ("1.5", "1" * 400),
    ],
)
def test_a_late_value_that_a_number_would_alter_is_refused(tmp_path, first, late):
    table = mr.read_csv(write(tmp_path, "a.csv", f"t,n\n007,{first}\n").parent)
    for padding in range(0, 130, 7):
        write(tmp_path, "b.csv", f'n,t\n{first},"0,{"x" * padding}"""\n{late},01\n')
        with pytest.raises(mr.InputError, match=r"b\.csv, line 3: column 'n'.*types=.*'string'"):
            scanned(table)
    assert len(scanned(table, keep=("t",))) == 3


def test_late_numbers_that_lose_nothing_are_read(tmp_path):
    table = mr.read_csv(write(tmp_path, "a.csv", "x\n1.5\n"))
    texts = ["0", "0.05", "1e-05", str(2**70), "602" + "0" * 21, "0.12345678901234567891"]
    write(tmp_path, "a.csv", "\n".join(["x", *texts]))
    assert scanned(table) == [(float(text),) for text in texts]


@on_ranks(1, 3)
def test_nulls_and_empty_text_survive_csv(tmp_path):
    values = {"n": [None, 1], "t": [None, "", "NA"], "u;v": [None, "", "a;b"]}
    for number, names in enumerate([["n"], ["u;v"], ["t", "n"], ["t", "u;v"]]):
        rows = [*itertools.product(*(values[name] for name in names)), (None,) * len(names)]
        table = pa.table(dict(zip(names, zip(*rows, strict=True), strict=True)))
        mr.from_table(table).to_csv(out := tmp_path / str(number))
        assert mr.read_csv(out).compute() == table
        assert mr.read_csv(out, nulls="", types=table.schema).compute() == table


def test_a_row_of_nulls_survives_in_a_renamed_part(tmp_path):
    table = pa.table({"t": ["a", None], "day": [date(2024, 1, 1), None]})
    mr.from_table(table).to_csv(tmp_path / "out")
    path = (tmp_path / "out/part-00000.csv").rename(tmp_path / "renamed.csv")
    assert mr.read_csv(path, nulls="").compute() == table
    assert pyarrow.csv.read_csv(path)["day"] == table["day"]


def test_a_spreadsheet_s_blank_rows_are_not_data(tmp_path):
    write(tmp_path, "a.csv", "k,v\n1,2\n,\n,\n")
    write(tmp_path, "part-00000.csv", "k,v\r\n3,4\r\n,\r\n")
    assert scanned(mr.read_csv(tmp_path)) == [(1, 2), (3, 4)]


@on_ranks(1, 3)
@pytest.mark.parametrize("block", [40, 1 << 20])
def test_the_files_of_a_folder_may_differ(tmp_path, block):
    forms = ["k,v\n{},1.5\n", "v;k\n1,5;{}", "\ufeffk\tv\r\n{}\t1.5\r\n", "k;v\n{};1.500000\n"]
    expected = []
    for number in range(13):
        text = forms[number % 4].format(number) if number % 5 else "k,v\n"
        if number == 8:
            text += "8,1.5\n" * 20
        path = shared(tmp_path, f"{number:02}.csv", text)
        expected += [(number, 1.5, str(path), n) for n in range(len(text.splitlines()) - 1)]
    with mr.Context(block=block):
        rows = mr.read_csv(tmp_path, include_path=True, include_position=True).compute()
    assert [tuple(row.values()) for row in rows.to_pylist()] == expected


def test_small_files_are_parsed_together(tmp_path, monkeypatch):
    for number in range(100):
        write(
            tmp_path, f"{number:03}.csv", f"k,v\n{number},0\n" if number % 2 else f"v,k\n0,{number}"
        )
    table, calls, read = mr.read_csv(tmp_path), [], pyarrow.csv.read_csv
    monkeypatch.setattr(pyarrow.csv, "read_csv", lambda *a: calls.append(a) or read(*a))
    assert scanned(table) == [(0, number) for number in range(100)]
    assert len(calls) == 2


def test_fields_are_split_as_the_csv_module_does():
    rng = random.Random(3)
    for _ in range(500):
        row = "".join(rng.choices('a,"]', k=rng.randint(1, 8)))
        dialect = Dialect(rng.choice(",]"), '"')
        if not dialect.find_rows(row.encode())[2]:
            expected = next(csv.reader(io.StringIO(row), delimiter=dialect.delimiter))
            assert dialect.split_fields(row.encode()) == expected


@pytest.mark.parametrize(
    ("text", "options", "value"),
    [
        ('"12,34,567"', {"thousands": ","}, 1234567),
        ("1\u00a0234\u202f567.5", {"thousands": " "}, 1234567.5),
        ("-1\u2019234", {"thousands": "'", "types": "int16"}, -1234),
        ('"1,234"', {"thousands": ",", "types": str}, "1,234"),
        ("31.12.99", {"date_format": "%d.%m.%y"}, date(1999, 12, 31)),
        ("20240301", {"date_format": "%Y%m%d"}, date(2024, 3, 1)),
        ("1-Mar-1850", {"date_format": {"v": "%d-%b-%Y"}}, date(1850, 3, 1)),
        ("3/9/2024 1:05 PM", {"date_format": "%m/%d/%Y %I:%M %p"}, datetime(2024, 3, 9, 13, 5)),
        ("9/3/2024 1+0100", {"date_format": "%d/%m/%Y %H%z"}, datetime(2024, 3, 9, tzinfo=UTC)),
        ("1h05", {"date_format": "%Hh%M"}, time(1, 5)),
        ("9/3/2024", {"date_format": "%d/%m/%Y", "types": pa.timestamp("s")}, datetime(2024, 3, 9)),
    ],
)
def test_formatted_values(tmp_path, text, options, value):
    assert scanned(mr.read_csv(write(tmp_path, "a.csv", f"v\n{text}\n"), **options)) == [(value,)]


@pytest.mark.parametrize("bad", ["31/02/2024", "31/04/2024", "15/03/24", "03/15/2024", "soon"])
def test_a_date_that_does_not_match_is_refused(tmp_path, bad):
    path = write(tmp_path, "a.csv", f"id,day\n202411,15/03/2024\n1,16/03/2024\n2,{bad}\n")
    with pytest.raises(mr.InputError, match=f"line 4: column 'day'.*'{bad}' does not match"):
        scanned(mr.read_csv(path, date_format="%d/%m/%Y"))


def test_grouped_digits_in_lines_of_numbers(tmp_path):
    path = write(tmp_path, "a.txt", "1.234,5 -1.234.567\n7 0,125\n")
    table = mr.read_numbers(path, thousands=".", decimal=",")
    assert scanned(table) == [(1234.5, -1234567), (7, 0.125)]


def test_an_error_names_the_option_that_reads_the_column(tmp_path):
    path = write(tmp_path, "a.csv", PRICES)
    table, price, day = mr.read_csv(path), mr.col("price"), mr.col("day")
    others = mr.from_table({"price": [1.5], "day": [date(2024, 1, 1)]})
    as_numbers = [
        lambda: table.filter(price > 5),
        lambda: table.assign(double=price * 2),
        lambda: table.aggregate(total=mr.sum("price")),
        lambda: table.rename(price="cost").persist().combine("item", mean=mr.mean("cost")),
        lambda: others.merge(table, on="price"),
        lambda: table.select(x=price.cast(float)).compute(),
        lambda: table.merge(table, on="item").select(x=mr.col("price_right") - price),
        lambda: scanned(mr.read_csv(path, types={"price": float})),
    ]
    as_dates = [
        lambda: table.filter(day > date(2024, 1, 1)),
        lambda: table.merge(others, on="day"),
        lambda: table.select(x=day.cast(pa.date32())).compute(),
        lambda: scanned(mr.read_csv(path, types={"day": pa.date32()})),
    ]
    for uses, option in (as_numbers, "thousands=','"), (as_dates, "date_format='%d/%m/%Y'"):
        for use in uses:
            with pytest.raises((TypeError, mr.InputError, mr.TaskError), match=option):
                use()
    for unrelated in table, table.assign(price=mr.col("item")):
        with pytest.raises(TypeError) as error:
            unrelated.aggregate(total=mr.sum("item" if unrelated is table else "price"))
        assert "read_csv" not in str(error.value)


def test_ordering_formatted_text_draws_a_warning(tmp_path):
    table = mr.read_csv(write(tmp_path, "a.csv", PRICES))
    with recorded_warnings() as caught:
        table.sort("item").filter(mr.col("day") == "02/03/2024").combine("price", n=mr.count())
        assert not caught
        table.sort("day"), table.filter(mr.col("day") > "2024"), table.aggregate(m=mr.max("price"))
    assert [str(w.message).rpartition("pass ")[2][:4] for w in caught] == ["date", "date", "thou"]


def test_adding_two_formatted_columns_draws_a_warning(tmp_path):
    table, price = mr.read_csv(write(tmp_path, "a.csv", PRICES)), mr.col("price")
    with recorded_warnings() as caught:
        table.select(label=mr.col("item") + price, text=price + " USD")
        assert not caught
        table.select(twice=price + price)
    assert "adds 'price' as text" in str(caught[0].message)


@pytest.mark.parametrize(
    ("name", "text", "options", "warning"),
    [
        ("a.csv", "k;n\na;12.500\nb;980\n", {}, "'12.500'.*thousands='.'"),
        ("a.csv", "k;n\na;12.500\nb;980\n", {"delimiter": ";"}, None),
        ("a.csv", "k;n\na;12.500\nb;0.980\n", {}, None),
        ("a.csv", "k,n\na,1\nTotal sales,1\n", {}, "'Total sales'"),
        ("a.csv", 'k,n\n"a","1"\n"Total","1"\n"",""\n', {}, "'Total'"),
        ("a.csv", "a,b,n\nNorth,x,1\nAll regions,Total,1\n", {}, "'Total'"),
        ("a.csv", "k,pool\n1,max\n2,mean\n", {}, None),
        ("a.csv", "k,n\nsum0,1\nsum1,1\n", {}, None),
        ("part-00000.csv", "word,n\nthe,9\ntotal,1\n", {}, None),
    ],
)
def test_only_doubtful_files_draw_a_warning(tmp_path, name, text, options, warning):
    with recorded_warnings() as caught:
        mr.read_csv(write(tmp_path, name, text), **options).compute()
    assert len(caught) == bool(warning)
    assert all(re.search(warning, str(each.message)) for each in caught)


def test_numbers_are_not_split_at_the_spaces_between_their_digits(tmp_path):
    path = write(tmp_path, "a.txt", "1\t2\n3\t1 234.5\n")
    with pytest.raises(mr.InputError, match=r"line 2: '1 234\.5' would be split"):
        scanned(mr.read_numbers(path, thousands=" "))


@on_ranks(1, 3, 5)
def test_a_row_of_totals_draws_one_warning(tmp_path):
    text = "name,n\n" + "Total Recall,1\n" * 9 + "Grand total:,9\n" + ",\n" * 99
    paths = [
        shared(tmp_path, "a.csv", text),
        shared(tmp_path, "b.csv.gz", gzip.compress(text.encode())),
    ]
    numbers = shared(tmp_path, "a.txt", "a 1\n" * 9 + "MEAN 1\n" + "# the end\n" * 9)
    readers = [
        (lambda **options: mr.read_csv(paths[0], **options), 9),
        (lambda **options: mr.read_csv(paths, **options), 18),
        (lambda **options: mr.read_numbers(numbers, columns=[None, "n"], **options), 9),
    ]
    for read, total in readers:
        with mr.Context(block=16), recorded_warnings() as caught:
            assert read(skip_footer=1).aggregate(n=mr.sum("n")).compute() == {"n": total}
            assert not caught
            read().aggregate(n=mr.sum("n")).compute()
        (warning,) = caught
        assert warning.filename == __file__ and "skip_footer=1" in str(warning.message)


def test_rounded_integers_in_lines_of_numbers_draw_a_warning(tmp_path):
    table = mr.read_numbers(write(tmp_path, "a.txt", "id mass\n9007199254740993 2e30\n"))
    with recorded_warnings() as caught:
        table.select("mass").compute()
        assert not caught
        table.compute()
    assert "9007199254740993" in str(caught[0].message)


@pytest.mark.parametrize("format", ["%d/%M/%Y", "%d/%m/%Y %H:%M %p", "%d/%m/%Y %I:%M"])
def test_a_format_that_would_give_wrong_times_is_refused(tmp_path, format):
    with pytest.raises(ValueError, match=r"no hours|12-hour clock"):
        mr.read_csv(write(tmp_path, "a.csv", "day\n1/2/2024\n"), date_format=format)
