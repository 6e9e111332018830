"""Line endings, padding and long records in text files, and the errors that readers raise."""

import bz2
import gzip
import pickle
import random

import pytest
from scanning import always, always_fails, scanned, write

import mrgraph as mr
from harness import on_ranks


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("\ufeffa\r\rbé\rc", {}, ["a", "", "bé", "c"]),
        ("a\rb\r".encode("utf-16"), {"encoding": "utf-16"}, ["a", "b"]),
        ("a\rb\rc\rd\re\rf\r", {"lines_per_record": 2}, ["a\nb", "c\nd", "e\nf"]),
        ("m1\r$$\rm2\r$$\r", {"delimiter": "$$\n"}, ["m1\n", "m2\n"]),
        ("a\r\r\rb\r\rc", {"delimiter": "\n\n"}, ["a", "\nb", "c"]),
        ("10%\r50%\r100%\ndone\r", {}, ["10%\r50%\r100%", "done\r"]),
        ("a\rb;c", {"delimiter": ";"}, ["a\rb", "c"]),
        ("a\rb", {"delimiter": "\r\n"}, ["a\rb"]),
    ],
)
def test_cr_ends_a_line_in_a_file_without_lf(tmp_path, content, options, expected):
    path = write(tmp_path, "in.txt", content)
    records = always(mr.read_text(path, include_position=True, **options), path)
    assert records == [(record, position) for position, record in enumerate(expected)]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_errors_count_lines_that_end_with_cr(tmp_path, encoding):
    path = write(tmp_path, "in.txt", b"a\rb\r\rc\x81\rd")
    always_fails(mr.read_text(path, encoding=encoding), path, "line 4: the text is not")


@pytest.mark.parametrize(("suffix", "compress"), [("gz", gzip.compress), ("bz2", bz2.compress)])
def test_zeros_may_follow_compressed_data_but_nothing_else_may(tmp_path, suffix, compress):
    def read(content, block=1 << 20):
        return scanned(mr.read_numbers(write(tmp_path, f"in.{suffix}", content)), block=block)

    numbers = random.Random(1).choices(range(1 << 40), k=15_000)
    long, short = compress(b"".join(b"%d\n" % n for n in numbers)), compress(b"1\n2\n")
    assert read(long + bytes(9), block=5000) == [(n,) for n in numbers]
    for zeros in 1, 2, 512, 200_000:
        assert read(short + bytes(zeros), block=1) == [(1,), (2,)]
        assert read((short + bytes(zeros) + compress(b"")) * 2) == [(1,), (2,)] * 2
    for bad in short + b"x", short + bytes(99) + b"junk", short[:-9] + bytes(99), bytes(99):
        with pytest.raises(mr.InputError, match="truncated, damaged or not"):
            read(bad)


@on_ranks(1, 3)
def test_bad_input_in_a_run_is_an_input_error_and_a_task_error(tmp_path):
    path = write(tmp_path, f"{mr.rank()}", b"1\n" * 50 + b"\xff\n").rename(tmp_path / "in")
    queue = mr.JobQueue()
    job = queue.submit(mr.read_json(path))
    queue.run()
    for action in job.result, mr.read_text(path).compute:
        with pytest.raises(mr.InputError) as caught:
            action()
        for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
            assert isinstance(error, mr.TaskError) and isinstance(error, mr.InputError)
            assert type(error.__cause__) is mr.InputError and error.rank == mr.size() - 1
            assert str(error) == str(error.__cause__)
            assert str(error).startswith(f"{path}, line 51: the text is not utf-8")
