"""The ranks of `Context(ranks=)` get the source of functions that have no file."""

import textwrap

from harness import run, run_script


def test_the_ranks_have_the_lines_of_a_cell(tmp_path):
    script = """
        import linecache
        from IPython.core.interactiveshell import InteractiveShell
        import mrgraph as mr
        from mrgraph.driver import shipping

        shell, sent, pack = InteractiveShell.instance(), [], shipping.pack

        def define(cell, name):
            shell.run_cell(cell).raise_error()
            return shell.user_ns[name]

        def recording_pack(*arguments):
            pieces, sources = pack(*arguments)
            sent.append(len(sources))
            return pieces, sources

        def lines_on_ranks(fn):
            def lines(_):
                linecache.checkcache()
                return linecache.getlines(fn.__code__.co_filename)

            return mr.from_sequence(range(2)).map(lines).compute()

        with mr.Context(ranks=2):
            shipping.pack = recording_pack
            define("def invert(n):\\n    return 1 / n  # The first cell.\\n", "invert")
            cell = "twice = lambda n: 2 * invert(n)\\n"
            twice = define(cell, "twice")
            assert lines_on_ranks(twice) == lines_on_ranks(twice) == [[cell]] * 2
            assert sent == [2, 0]
            try:
                mr.from_sequence([1, 0]).map(twice).compute()
            except mr.TaskError as error:
                print(error)

            # Some tools use one name for several texts.
            name = twice.__code__.co_filename
            linecache.cache[name] = (8, None, ["changed\\n"], name)
            assert lines_on_ranks(twice) == [["changed\\n"]] * 2
    """
    printed = run_script(script, cwd=tmp_path, env={"IPYTHONDIR": str(tmp_path)}).stdout
    assert "Traceback on rank 1" in printed and "return 1 / n  # The first cell." in printed


def test_the_ranks_have_the_setting_and_the_text_of_a_command(tmp_path):
    program = """
        import linecache, sys
        import mrgraph as mr

        def seen(_):
            from mrgraph.driver.current import current_engine

            is_source = any("def seen" in line for line in linecache.getlines("<string>"))
            return current_engine().settings.compile, sys.orig_argv, is_source

        with mr.Context(ranks=2, compile="always"):
            found = mr.from_sequence(range(2)).map(seen).compute()
        assert found == [("always", sys.orig_argv, False)] * 2, found
    """
    run(["-c", textwrap.dedent(program)], cwd=tmp_path)


def test_a_function_of_a_script_keeps_its_file(tmp_path):
    script = """
        import mrgraph as mr

        def files(_):
            return [fn.__code__.co_filename for fn in (files, lambda: None)]

        with mr.Context(ranks=2):
            assert mr.from_sequence(range(2)).flat_map(files).compute() == [__file__] * 4
    """
    run_script(script, cwd=tmp_path)
