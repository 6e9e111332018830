"""The templates of statements, in the notation that `expression_grammar.py` describes.

Each header has one template. The hole `block` is some statements, and `loop` is a loop's body.
`function T` and `generator T` are the bodies of functions that return and yield T. `result` is what
the current function returns or yields, and `results` is an iterable of that. Whatever a loop
assigns is bounded, and no container grows past a limit inside one.
"""

STATEMENTS = r"""
new v T, weight 9
    @v = `T`
new a T, new b U
    @a, @b = `tuple[T,U]`
new a T, new b U, new c S, weight 0.5
    @a, (@b, @c) = `T`, `tuple[U,S]`
new a T, new rest list[T], weight 0.5
    @a, *@rest = `list[T]` or [`T`]
new a T, new b T, new rest list[T], weight 0.3
    @a, *@rest, @b = (`T`, *`seq[T]`, `T`)
new x float, new y float, new tag int, weight 0.3
    @x, @y, @tag = `Point`
new a T, new b T, weight 0.3
    @a = @b = `T`
new v T, weight 0.5
    if `bool`:
        @v = `T`
    else:
        @v = `T`
new v float, weight 0.3
    @v = `int`
    if `bool`:
        @v = `float`
var v T, weight 4
    @v = `bounded T`
var a T, var b T, weight 0.5
    @a, @b = @b, @a
var v N, weight 3
    @v += `bounded N`
var v N
    @v -= `bounded int`
var v float
    @v *= `float` / 4
var v float, weight 0.5
    @v /= `N` or 2
var v int, weight 0.5
    @v //= `int` or -2
var v int, weight 0.5
    @v ^= `bounded int`
var v X, weight 2
    if len(@v) < 40:
        @v += `bounded X`
weight 3
    if `bool`:
        `block`
weight 2
    if `T`:
        `block`
    elif `bool`:
        `block`
    else:
        `block`
temp v T, weight 0.7
    if @v := `T`:
        `block`
temp v S, weight 0.5
    if (@v := `optional[S]`) is not None:
        `block`
new kept list[S], temp v T, local w, weight 0.3
    @kept = [@w for @v in `iter[T]` if (@w := `inner S`)]
temp v T, weight 4
    for @v in `iter[T]`:
        `loop`
temp a T, temp b U, weight 1.5
    for @a, @b in `iter[tuple[T,U]]`:
        `loop`
temp v T
    for @v in `iter[T]`:
        `loop`
        if `inner bool`:
            break
    else:
        `block`
new total N, temp v T
    @total = 0
    for @v in `iter[T]`:
        @total += `inner N`
new best optional[O], temp v O, weight 0.5
    @best = None
    for @v in `iter[O]`:
        if @best is None or @v > @best:
            @best = @v
temp step int
    @step = 0
    while @step < 5 and `inner bool`:
        @step += 1
        `loop`
temp step int, weight 0.5
    @step = `int` % 5
    while @step > 0:
        @step -= 1
        `loop`
    else:
        `block`
temp step int, weight 0.5
    @step = 0
    while True:
        @step += 1
        if @step > 3:
            break
        `loop`
in loop, weight 3
    if `bool`:
        break
in loop, weight 3
    if `bool`:
        continue
in function
    if `bool`:
        return `result`
in generator, weight 8
    yield `result`
in generator, weight 2
    yield from `results`
in generator, weight 0.5
    if `bool`:
        return
weight 0.7
    try:
        `block`
    except (ArithmeticError, LookupError):
        `block`
    except ValueError:
        pass
    else:
        `block`
new v N, weight 0.5
    try:
        @v = `N` // (`int` % 3)
    except ZeroDivisionError:
        @v = `N`
new v int, weight 0.3
    try:
        @v = int(`str`)
    except ValueError:
        @v = `int`
new v T, weight 0.3
    try:
        @v = `list[T]`[`int` % 4]
    except IndexError:
        @v = `T`
new v T, weight 0.3
    try:
        @v = `dict[K,T]`[`K`]
    except KeyError:
        @v = `T`
weight 0.4
    try:
        `block`
        if `bool`:
            raise ValueError("rejected")
        `block`
    except Exception:
        `block`
weight 0.3
    if `int` % 11 == 4:
        raise ValueError(f"bad value {`name S`}")
weight 0.3
    assert `bool` or `int` % 7, `str`
fresh v list[T], weight 2
    @v = list(`iter[T]`)
fresh v list[S]
    @v = []
    @v.append(`S`)
fresh v dict[K,T]
    @v = dict(`dict[K,T]`)
fresh v set[K]
    @v = set(`iter[K]`)
fresh v Box, weight 0.7
    @v = Box(`int`, `float`)
fresh v Record, weight 0.5
    @v = {"id": `int`, "name": `str`, "score": `float`}
fresh counts dict[K,int], temp v K, weight 0.7
    @counts = {}
    for @v in `iter[K]`:
        @counts[@v] = @counts.get(@v, 0) + 1
fresh groups dict[K,list[T]], temp v T, weight 0.5
    @groups = {}
    for @v in `iter[T]`:
        @groups.setdefault(`inner K`, []).append(@v)
fresh rows list[list[N]], weight 0.4
    @rows = [[`N`] * 2] * 2 + [[`N`, `N`] for _ in range(2)]
    @rows[`int` % 4][`int` % 2] += `N`
own v C, fresh alias C, weight 2
    @alias = @v
own v list[T], fixed rows list[list[T]]
    @rows = [@v, `list[T]`, @v]
own v list[T], weight 6
    if len(@v) < 12:
        @v.append(`bounded T`)
own v list[T], weight 2
    if len(@v) < 12:
        @v.insert(`int`, `bounded T`)
own v list[T], weight 2
    if len(@v) < 12:
        @v.extend(`bounded list[T]`)
own v list[T]
    if len(@v) < 12:
        @v[1:`int` % 4] = `bounded list[T]`
own v list[T], weight 3
    if @v:
        @v[`int` % len(@v)] = `bounded T`
own v list[N], weight 3
    if @v:
        @v[-1] += `bounded N`
own v list[T], new item T, weight 2
    @item = @v.pop() if @v else `T`
own v list[T]
    if len(@v) > 1:
        del @v[`int` % 4 - 2]
own v list[S], any item S
    if @item in @v:
        @v.remove(@item)
own v list[T]
    @v.reverse()
own v list[O], weight 2
    @v.sort(reverse=`bool`)
own v dict[K,T], weight 5
    if len(@v) < 12:
        @v[`bounded K`] = `bounded T`
own v dict[K,T], new item T, weight 2
    @item = @v.pop(`K`, `T`)
own v dict[K,T], any k K, weight 2
    if @k in @v:
        del @v[@k]
own v dict[K,T], weight 2
    if len(@v) < 12:
        @v.update(`bounded dict[K,T]`)
own v set[K], weight 5
    if len(@v) < 12:
        @v.add(`bounded K`)
own v set[K], weight 3
    @v.discard(`K`)
own v set[K], weight 2
    if len(@v) < 12:
        @v.update(`bounded list[K]`)
own v Box, weight 3
    @v.add(`bounded int`)
own v Box, weight 3
    @v.weight += `bounded float`
    @v.label = `bounded str`
own v Record, weight 5
    @v["id"] += `bounded int`
    @v["name"] = `bounded str`
in top, fixed f function[T,U], temp v T, weight 0.7
    @f = lambda @v: `inner U`
in top, fixed f function[T,U], temp v T, weight 0.7
    def @f(@v):
        `function U`
in top, fixed f options[T,S,U], temp v T, temp option S, weight 0.5
    def @f(@v, option=`S`):
        @option = option
        `function U`
in top, new r S, local f, temp depth int, temp v S, weight 0.5
    def @f(@depth, @v):
        if @depth <= 0:
            return @v
        return @f(@depth - 1, `inner clamped S`)
    @r = @f(`int` % 5, `S`)
in top, new r N, local f, temp depth int, weight 0.3
    def @f(@depth):
        return `inner N` if @depth < 2 else @f(@depth - 1) + @f(@depth - 2)
    @r = @f(`int` % 5)
in top, new r list[T], local f, temp v U, weight 0.4
    def @f(@v):
        `generator T`
    @r = list(@f(`U`))
"""
