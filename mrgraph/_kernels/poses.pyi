import numpy as np
from numpy.typing import NDArray

class Parser:
    def parse(self, lines: bytes, /) -> tuple[list[NDArray[np.float64]], tuple[int, str] | None]:
        """The three slopes and the energy of the poses that end in these lines, or else a fault.

        No lines stand for the end of the text. A value that is absent is not finite. A fault is the
        offset of a line, among all the text given, and what is wrong there.
        """

def parser_for(format: str, /) -> Parser: ...
