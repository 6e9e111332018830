"""The command line's early checks and the wording of its advice."""

import errno
import pickle

import pytest

import mrgraph as mr
from mrgraph import cli
from mrgraph.cli.messages import describe
from mrgraph.errors import CommandLineOnly, Message, Option, PythonOnly, message_of
from mrgraph.runtime.execution.failure import pickle_error, unpickle_error
from mrgraph.runtime.io.sinks.folder import check_target, output_error_context


def test_an_output_is_checked_before_the_job(tmp_path, capsys):
    with pytest.raises(SystemExit):
        cli.main(["octree", "a.xyz", "--density", "1", "--report", f"{tmp_path}/absent/a.html"])
    assert "there is no folder" in capsys.readouterr().err


def test_advice_uses_flag_names_and_leaves_user_text_unchanged():
    users = "/a/depth=1: the file's 'a depth=3' is odd, as is depth=4; pass "
    error = ValueError(Message(users, Option("skip_rows"), " or ", Option("depth", ";")))
    assert str(error) == f"{users}skip_rows= or depth=';'"
    assert describe(error, {"depth", "skip_rows"}) == f"{users}--skip-rows or --depth ';'"
    assert describe(mr.InputError("pass depth=1"), {"depth"}) == "pass depth=1"


@pytest.mark.parametrize(
    ("option", "in_python", "on_command_line"),
    [
        (Option("skip_rows", 0), "skip_rows=0", "--skip-rows 0"),
        (Option("header", True), "header=True", "--header"),
        (Option("header", False), "header=False", "--no-header"),
        (Option("delimiter", "\t"), r"delimiter='\t'", r"--delimiter '\t'"),
        (Option("quote", None), "quote=None", "quote=None"),
        (PythonOnly("or ", Option("header")), "or header=", ""),
        (CommandLineOnly("or ", Option("header")), "", "or --header"),
    ],
)
def test_python_and_command_line_spellings_survive_pickling(option, in_python, on_command_line):
    error = pickle.loads(pickle.dumps(mr.InputError(Message("(", Message(option), ")"))))
    assert (str(error), error.args) == (f"({in_python})", (f"({in_python})",))
    assert describe(error, {"skip_rows", "header", "delimiter"}) == f"({on_command_line})"


def test_a_failed_run_keeps_the_options_of_its_cause(tmp_path):
    path = tmp_path / "a encoding=x"
    path.write_bytes(b"\xff\n")
    with pytest.raises(mr.TaskError, match=r"with encoding=, or pass errors='replace'$") as caught:
        mr.read_text(path).compute()
    error = unpickle_error(pickle_error(caught.value))
    options = [(option.name, option.value) for option in message_of(error.__cause__).options]
    assert options == [("encoding", ...), ("errors", "replace")]
    assert describe(error, {"encoding"}) == (
        f"{path}, line 1: the text is not utf-8 (byte 0xff); name the file's encoding with"
        " --encoding"
    )


def test_an_existing_output_keeps_its_errno_and_file_name(tmp_path):
    with pytest.raises(FileExistsError, match="pass overwrite=True to") as caught:
        mr.from_sequence([1]).to_text(tmp_path)
    assert (caught.value.errno, caught.value.filename) == (errno.EEXIST, str(tmp_path))
    advice = "The output exists; pass --overwrite to replace it"
    assert describe(caught.value, {"overwrite"}) == f"{tmp_path}: {advice}"
    with pytest.raises(FileExistsError) as caught, output_error_context("out"):
        check_target(str(tmp_path), overwrite=False)
    assert describe(caught.value, {"overwrite"}) == f"[Errno 17] cannot write out: {advice}"


@pytest.mark.parametrize(
    ("name", "text", "is_hinted"),
    [("a.txt", "p 1 2\n", True), ("a.txt", "1 2 3\np 1 2\n", False), ("a.xyz", "p 1 2\n", False)],
)
def test_only_the_command_line_suggests_rows_of_poses(tmp_path, name, text, is_hinted):
    (tmp_path / name).write_text(text)
    with pytest.raises(mr.TaskError, match=r"'p' is not a number.*starts a comment$") as caught:
        mr.read_numbers(tmp_path / name).compute()
    hint = ". If each line is a named pose, pass --format rows"
    assert describe(caught.value, {"format"}).endswith(hint) == is_hinted
