"""CSV edge cases, each as (file content, reader options, expected rows)."""

import datetime

CLEAN = [("a", 1.5), ("b", 2.0)]
CASES = [
    ('id,t\n1,"x\n2,y\nz"\n3,w\n', {}, [(1, "x\n2,y\nz"), (3, "w")]),
    (
        'n,t\n1,5" nail\n2,"a""\n""b"\n3,6" nail',
        {},
        [(1, '5" nail'), (2, 'a"\n"b'), (3, '6" nail')],
    ),
    ('"k\n1",v\n\ufeffa,"\r\n"\r\n', {}, [("\ufeffa", "\r\n")]),
    ("\ufeffk,v\r\na,1.5\r\nb,2\r\n", {}, CLEAN),
    ("k,v\ra,1.5\rb,2\r", {}, CLEAN),
    ("\n,\nk, v\n\na, 1.5\n,\n \nb,2\n,\n", {}, CLEAN),
    ("k,v,\na,1.5,\nb,2,\n", {}, CLEAN),
    ("k;v\na;1,5\nb;2\n", {"delimiter": ";", "decimal": ","}, CLEAN),
    ('"Title\n\nk,v\na,1.5\nb,2\n', {"skip_rows": 2}, CLEAN),
    ("a,1.5\nb,2\n", {"header": False}, CLEAN),
    ("a,1.5\nb,2\n", {"columns": ["k", "v"]}, CLEAN),
    ("x,x\na,1.5\nb,2\n", {"columns": ["k", "v"], "header": True}, CLEAN),
    ('k,v\n"é\n",1\n'.encode("utf-16"), {"encoding": "utf-16"}, [("é\n", 1)]),
    ('é,ü\n"é\n",1\nö,2'.encode("cp1252"), {"encoding": "cp1252"}, [("é\n", 1), ("ö", 2)]),
    ('k,v\n"a,1\nb",2\n', {"quote": None}, [('"a', 1), ('b"', 2)]),
    ("k,v\nNA,NA\n,1\n", {}, [("NA", None), ("", 1)]),
    ('k,v\n,-\n"",1\n', {"nulls": ["", "-"]}, [(None, None), ("", 1)]),
    ("k,v\n\n,\n1,2\n", {"keep_empty_rows": True}, [(None, None), (1, 2)]),
    ("k\n1\n\n2\n", {"keep_empty_rows": True}, [(1,), (None,), (2,)]),
    ("k,v\n007,18446744073709551617\n", {}, [("007", "18446744073709551617")]),
    ("k,v\n007,2\n", {"types": {"k": int, "v": "float32"}}, [(7, 2.0)]),
    ("d,b\n2020-02-29,true\n", {}, [(datetime.date(2020, 2, 29), True)]),
    ("k,v", {}, []),
    ("", {"columns": ["k"]}, []),
]
