"""Local classes whose instances go into a checkpoint through the ranks of `Context(ranks=)`."""

from harness import run_script

JOB = """
    import dataclasses, typing, mrgraph as mr

    def scaled_by(factor):
        @dataclasses.dataclass(frozen=True)
        class Length:
            n: int

            def scaled(self):
                return self.n * factor

        return Length

    def main(path, is_writer):
        class Pair(typing.NamedTuple):
            left: int
            right: int

        Double, Triple = scaled_by(2), scaled_by(3)
        values = [Double(1), Triple(1), Pair(1, 2)]
        if is_writer:
            with mr.Context(ranks=2):
                mr.from_sequence(values).checkpoint(path)
            return

        def check():
            stored = mr.read_checkpoint(path)
            found = stored.compute()
            assert list(map(type, found)) == [Double, Triple, Pair] and found == values
            assert stored.map(lambda v: isinstance(v, Double)).compute() == [True, False, False]
            assert stored.map(repr).compute() == list(map(repr, values))

        check()
        with mr.Context(ranks=2):
            check()

    main({path!r}, {is_writer})
    """


def test_a_later_job_opens_them_as_its_own_classes(tmp_path):
    for is_writer in True, False:
        run_script(JOB.format(path=str(tmp_path / "stored"), is_writer=is_writer))
