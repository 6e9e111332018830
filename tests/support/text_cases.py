"""Text file edge cases, each as (file content, reader options, expected records)."""

FASTQ = "@r1\nAC\n+\n@@\n@r2\nG\n+\n@\n@r3\nT\n+\n+\n"
READS = ["@r1\nAC\n+\n@@", "@r2\nG\n+\n@", "@r3\nT\n+\n+"]
CASES = [
    ("m1\n$$$$\nm2\n$$$$\nm3", {"delimiter": "$$$$\n"}, ["m1\n", "m2\n", "m3"]),
    ("m1\r\n$$$$\r\nm2\r\n$$$$\r\n", {"delimiter": "$$$$\n"}, ["m1\n", "m2\n"]),
    ("a\r\nb\nc\r\n", {"delimiter": "\r\n"}, ["a", "b\nc"]),
    ("a\n" + "z" * 100, {}, ["a", "z" * 100]),
    ("\ufeffa\r\n\r\n\ufeffb\rc\r\r\n日", {}, ["a", "", "\ufeffb\rc\r", "日"]),
    ("é\nĊ\n日\n".encode("utf-16"), {"encoding": "utf-16"}, ["é", "Ċ", "日"]),
    ("\ufeffĊ\r\n日".encode("utf-16-be"), {"encoding": "UTF-16BE"}, ["Ċ", "日"]),
    ("é€\nü§ö\n".encode("cp1252"), {"encoding": "cp1252"}, ["é€", "ü§ö"]),
    ("é§ö".encode("latin-1"), {"encoding": "latin-1", "delimiter": "§"}, ["é", "ö"]),
    (b"a\xff\n\xe6\x97\xa5\n\xe6\n", {"errors": "replace"}, ["a\ufffd", "日", "\ufffd"]),
    (FASTQ, {"lines_per_record": 4}, READS),
    (FASTQ.replace("\n", "\r\n") + "\r\n", {"lines_per_record": 4}, READS),
    (FASTQ[:-1], {"lines_per_record": 4}, READS),
    ("", {}, []),
    ("\ufeff", {}, []),
    ("\n", {}, [""]),
]
