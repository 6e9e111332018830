"""Reading CSV files, and refusing those that would be misread."""

import gzip

import pyarrow as pa
import pytest
from scanning import always, always_fails, scanned, write

import mrgraph as mr


def test_each_file_has_its_own_header(tmp_path):
    write(tmp_path, "0.csv", "")
    write(tmp_path, "1.csv", "\ufeffk,v\n")
    first = write(tmp_path, "2.csv", "\ufeffk,v\na,1\n")
    second = write(tmp_path, "3.csv.gz", gzip.compress("\ufeffv,k\n2.5,b\n".encode()))
    table = mr.read_csv(tmp_path, include_path=True)
    assert table.schema == pa.schema({"k": pa.string(), "v": pa.float64(), "path": pa.string()})
    assert always(table, first) == [("a", 1, str(first)), ("b", 2.5, str(second))]
    assert scanned(table, 2, keep=("v",)) == [(1,), (2.5,)]
    other = write(tmp_path, "4.csv", "\nk,w\na,1\n")
    always_fails(table, other, r"line 2: the header has \['k', 'w'\]")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a;1,5\n", {"header": False}, "line 1: .*delimiter=';' or delimiter=','"),
        ("k;v|w\na;1|2\n", {}, r"line 1: .*delimiter=';' or delimiter='\|'"),
        ("k\tv\na\t1,5\n", {}, "line 2: .*'1,5'.*decimal=','"),
        ("k;v\na;1,500\n", {}, "line 2: .*'1,500'.*decimal=','.*thousands=','"),
        ("k,v\n1.5,1\n2.5,2\nTotal,3\n", {}, "line 4: .*'Total'.*skip_footer="),
        ("k,v\na,1\nSource: us\n", {}, "line 3: .*skip_footer="),
        ("d\n13/01/2024\n", {"date_format": "%m/%d/%Y"}, "no column.*'d' has '13/01/2024'"),
        ("k;v\na;1\nb;1,5\n", {"delimiter": ";"}, "line 3: .*'1,5'.*decimal=','"),
        ("k,v\na,1.5\nb,2\nc,#DIV/0!\n", {}, "line 4: .*'#DIV/0!'.*nulls="),
        ("k;v\na;1 234,5\nb;2,5\n", {"thousands": " "}, "line 2: .*decimal=','"),
        ("k;v\na;1,234\nb;2,345\nc;tbd\n", {"thousands": ","}, "line 4: .*'tbd'.*nulls="),
        ("Results\nk,v\na,1\n", {}, "line 2: .*skip_rows="),
        ("Results\nof May\n\nk;v\na;1\n", {}, "line 1: .*';'.*skip_rows="),
        ("Results\nk\tv\na\t1\n", {}, "line 1: .*skip_rows="),
        ("k,v\n1,2\n", {"columns": ["k"]}, "line 1: .*1 names, but the first row has 2"),
        ("1;2,5\n3;4,5\n", {"columns": ["k", "v"]}, "line 1: .*delimiter=';' or delimiter=','"),
        ("Results,\nk,v\na,1\n", {}, "line 1: .*skip_rows="),
        ("1,2\n3,4\n", {}, "line 1: .*header=False"),
        ("K,V\n3,4\n", {"columns": ["k", "v"]}, "line 1: .*header=True"),
        ("k,k\n3,4\n", {}, "line 1: the header repeats"),
        ("k,v\n3,4\n", {"types": {"w": int}}, r"types= names \['w'\]"),
        ("k,v\né,4\n".encode("latin-1"), {}, "line 2: .*encoding="),
        ("", {}, "columns="),
    ],
)
def test_likely_misreadings_are_refused_at_once(tmp_path, content, options, message):
    with pytest.raises(mr.InputError, match=message):
        mr.read_csv(write(tmp_path, "in.csv", content), **options)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ('"a\n",1\n\nb,7-B\nc,2\n', "line 5: column 'v' is read as int64, but '7-B'.*types="),
        ("a,1\nb\nc,2\n", "line 3: expected 2 fields, but 'b' has 1"),
        ('a,1\n"b,2\nc,3\n', "line 3: the quote that opens"),
        ('a,1\n"b,2\n"c",3\n', "line 3: the quote that opens"),
    ],
)
def test_bad_rows_past_the_sample_are_reported_with_their_line(tmp_path, rows, message):
    table = mr.read_csv(write(tmp_path, "in.csv", "k,v\na,1\n"))
    always_fails(table, write(tmp_path, "in.csv", "k,v\n" + rows), message)


def test_codes_with_leading_zeros_are_text_throughout(tmp_path):
    table = mr.read_csv(write(tmp_path, "in.csv", "code\n" + "007\n" * 5000 + "7-B\n"))
    assert scanned(table, 3, 1000) == [("007",)] * 5000 + [("7-B",)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("e\n\u22127.25\n\u22128.5\n", "line 2: .*plain form"),
        ("e\n1.5\n(7.25)\n", "line 3: .*plain form"),
        ("e\n1.5D+03\n", "line 2: .*plain form"),
        ("n\n1\n2\n-\n", "line 4: .*nulls="),
        ("# made by vina, 2024\nx,y\n1,2\n", "line 1: .*comment.*skip_rows="),
    ],
)
def test_odd_numbers_and_comments_are_not_silently_read_as_text(tmp_path, text, cause):
    (tmp_path / "in.csv").write_text(text)
    with pytest.raises(mr.InputError, match=cause):
        mr.read_csv(tmp_path / "in.csv")
