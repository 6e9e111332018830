"""The templates from which `random_functions.py` builds expressions and statements.

A line that is not indented is a header, and the templates follow it. An expression's header starts
with its type. The other clauses of a header are these:

    weight 3    makes the templates more or less likely than the usual weight of 1
    temp v T    declares the variable @v, which only `inner` holes and blocks see
    local v     declares a name that only the template uses
    new v T     declares @v for the statements that follow, which may also assign it
    fixed v T   does the same for a variable that is never assigned again
    fresh v T   does the same for a container made here, which statements may modify
    any v T     picks an existing variable; `var` picks a `new` one, and `own` a `fresh` one
    in loop     restricts a statement to a `loop`, `function` or `generator`, or to the `top` level

A hole between backticks holds a type, after any of these words:

    inner       the expression may use the variables that the header declares
    name        it is a plain name, as an f-string needs before Python 3.12
    literal     it is a constant; `separator` is a short constant text
    clamped     its size is limited; `bounded` limits it only inside a loop

The type `seq` is a tuple of any length, and `iter` is any iterable. A capital letter is a type
variable: T and U are any type, S is a scalar, N and M are numbers, K is a key, O can be ordered,
X is str or bytes, Q is a sequence, and C is any container.
"""

EXPRESSIONS = r"""
N, weight 6
    `N` + `N` ; `N` - `N` ; `N` * `N` ; -`N` ; +`N` ; abs(`N`) ; `N` + `bool` ; `N` * `int`
    `N` // (`N` or 3) ; `N` % (`N` or -3) ; `N` // -2 ; `N` % 7 ; `N` ** 2 ; pow(`N`, `int` % 4)
N, weight 2
    sum(`iter[N]`) ; sum(`iter[N]`, `N`) ; math.prod(`list[N]`[:3]) ; clip(`N`)
    clip(`N`, high=`N`) ; total_of(`N`, `N`, start=`N`) ; total_of(*`seq[N]`) ; operator.neg(`N`)
    operator.add(`N`, `N`) ; operator.mul(`N`, `N`) ; functools.partial(clip, low=`N`)(`N`)
    functools.reduce(operator.sub, `iter[N]`, `N`) ; functools.partial(operator.sub, `N`)(`N`)
N, temp a N, temp b S, weight 0.3
    functools.reduce(lambda @a, @b: `inner clamped N`, `iter[S]`, `N`)
N, weight 0.3
    `N` // `N` ; `N` % `N` ; `N` ** -1
int, weight 2
    `int` & `int` ; `int` | `int` ; `int` ^ `int` ; ~`int` ; `int` << `int` % 9 ; `bool` + `bool`
    `int` >> `int` % 70 ; `int`.bit_length() ; `int`.bit_count() ; pow(`int`, `int` % 50, 97)
int, weight 3
    len(`C`) ; len(`Q`) ; int(`N`) ; int(`bool`) ; round(`N`) ; round(`int`, -1) ; sum(`iter[bool]`)
int, weight 2
    math.floor(`N`) ; math.ceil(`N`) ; math.trunc(`N`) ; math.gcd(`int`, `int`) ; int(str(`int`))
    math.lcm(`int`, 6) ; math.isqrt(abs(`int`)) ; math.factorial(`int` % 12) ; int(hex(`int`), 16)
    math.comb(`int` % 20, 3) ; math.perm(`int` % 9, 2) ; math.frexp(`float`)[1]
int, weight 2
    `X`.find(`separator X`) ; `X`.rfind(`X`) ; `X`.count(`separator X`) ; `X`.find(`X`, `int`)
    ord((`str` or "z")[0]) ; (`bytes` + b"!")[0] ; `list[S]`.count(`S`) ; `seq[S]`.count(`S`)
int
    `Point`.tag ; `Box`.count ; `Record`["id"] ; PRIMES[`int` % 5] ; int(COUNTS[`int` % 4])
    int(GRID[`int` % 2, `int` % 3]) ; len(MATRIX) ; SCORES.get(`str`, 0) ; `Point`[2]
    operator.attrgetter("count")(`Box`) ; operator.itemgetter("id")(`Record`) ; Span(`int`).stop
int, weight 0.3
    int(`str`) ; `int` << `int` % 70 ; `int` >> `int` ; `X`.index(`separator X`) ; COUNTS[`int` % 4]
    `list[S]`.index(`S`) ; GRID[`int` % 2][-1] ; SCORES[`str`]
float, weight 4
    `N` / (`M` or 2) ; `float` / 3 ; `int` + `float` ; `float` - `int` ; float(`int`)
    round(`float`, `int` % 5 - 1) ; round(`float`, 2) ; abs(`float`) ** 0.5 ; float(repr(`float`))
    max(`float`, `int`) ; min(`int`, `float`) ; `float` // (`int` or 1) ; `int` % (`float` or 1.5)
float, weight 3
    math.sqrt(abs(`N`)) ; math.exp(`N` % 5) ; math.log(abs(`N`) + 1) ; math.log(abs(`N`) + 1, 3)
    math.log2(abs(`N`) + 1) ; math.log10(abs(`N`) + 1) ; math.log1p(abs(`N`)) ; math.expm1(`N` % 2)
    math.sin(`N`) ; math.cos(`N`) ; math.tan(`N`) ; math.atan(`N`) ; math.atan2(`N`, `M`)
    math.asin(`N` % 1) ; math.acos(`N` % 1) ; math.sinh(`N` % 9) ; math.cosh(`N` % 9)
    math.tanh(`N`) ; math.asinh(`N`) ; math.acosh(abs(`N`) + 1) ; math.atanh(`N` % 1 / 2)
    math.erf(`N`) ; math.erfc(`N`) ; math.gamma(`N` % 9 + 1) ; math.lgamma(abs(`N`) + 1)
    math.hypot(`N`, `M`) ; math.dist((`N`, `N`), (`M`, `M`)) ; math.fsum(`iter[N]`) ; math.cbrt(`N`)
    math.fabs(`N`) ; math.copysign(`N`, `M`) ; math.fmod(`N`, 2.5) ; math.remainder(`N`, 3)
    math.pow(`N`, 2) ; math.exp2(`N` % 9) ; math.ldexp(`float`, `int` % 9) ; math.modf(`N`)[0]
    math.degrees(`N`) ; math.radians(`N`) ; math.nextafter(`N`, `M`) ; math.ulp(`N`) ; math.pi
float, weight 2
    `Point`.x ; `Point`[1] ; `Point`.norm() ; `Box`.weight ; `Box`.total ; `Record`["score"]
    RATES.get(`int`, 0.0) ; WEIGHTS[`int` % 4] ; float(VECTOR[`int` % -4]) ; CENTRES[`int` % 3][1]
    float(MATRIX[`int` % 2, `int` % 3] * `N`)
float, weight 0.5
    `N` / `M` ; math.sqrt(`N`) ; math.log(`N`) ; math.exp(`N`) ; float(`str`) ; `float` ** `float`
    VECTOR[`int` % 4] ; MATRIX[`int` % 2][`int` % 3] ; sum(VECTOR) ; max(MATRIX[`int` % 2])
bool, weight 6
    `N` < `M` ; `N` <= `M` ; `N` == `M` ; `N` != `M` ; `O` > `O` ; `O` >= `O` ; `T` == `T`
    `T` != `T` ; `N` < `M` <= `N` ; `O` <= `O` != `O` ; `int` % 2 == 0 ; `list[O]` < `list[O]`
bool, weight 3
    not `T` ; bool(`T`) ; `bool` and `bool` ; `bool` or not `bool` ; `bool` ^ `bool`
    `bool` & `bool` ; `optional[S]` is None ; `optional[S]` is not None ; any(`iter[T]`)
    all(`iter[bool]`) ; isinstance(`S`, int) ; isinstance(`T`, (float, str, tuple))
bool, weight 2
    `S` in `list[S]` ; `S` not in `seq[S]` ; `K` in `set[K]` ; `K` in `dict[K,T]` ; `X` in `X`
    `S` in (`S`, `S`) ; `int` in range(1, 30, 3) ; `str` in STOP_WORDS ; `S` in `iter[S]`
    `set[K]` <= `set[K]` ; `set[K]`.isdisjoint(`list[K]`) ; `set[K]`.issuperset(`set[K]`)
bool, weight 2
    `X`.startswith(`X`) ; `X`.endswith((`separator X`, `X`)) ; `X`.isdigit() ; `X`.isalpha()
    `X`.isalnum() ; `X`.isspace() ; `X`.islower() ; `X`.isupper() ; `X`.istitle() ; `X`.isascii()
    `str`.isdecimal() ; `str`.isnumeric() ; math.isnan(`N`) ; math.isinf(`N`) ; math.isfinite(`N`)
    math.isclose(`N`, `M`, abs_tol=0.5) ; float(`N`).is_integer() ; operator.lt(`O`, `O`)
X, weight 6
    `X`.lower() ; `X`.upper() ; `X`.title() ; `X`.capitalize() ; `X`.swapcase() ; `X`.strip()
    `X`.lstrip() ; `X`.rstrip(`X`) ; `X`.strip(`separator X`) ; `separator X`.join(`iter[X]`)
    `X`.replace(`X`, `separator X`) ; `X`.replace(`separator X`, `literal X`, `int` % 3)
    `X`.removeprefix(`X`) ; `X`.removesuffix(`separator X`) ; `X`.zfill(`int` % 9)
    `X`.center(`int` % 20) ; `X`.ljust(6) ; `X`.rjust(`int` % 9) ; `X`.expandtabs(4)
    `X`.partition(`separator X`)[0] ; `X`.rpartition(`separator X`)[2]
str, weight 3
    str(`S`) ; repr(`S`) ; str(`optional[N]`) ; chr(`int` % 95 + 32) ; bin(`int`) ; oct(`int`)
    hex(`int`) ; `str`.casefold() ; `bytes`.decode() ; `bytes`.hex() ; (`str` or "z")[-1]
    `Box`.label ; `Record`["name"] ; NAMES[`int` % 4]
str, weight 3
    f"{`name S`}:{`name N`}" ; f"{`name N`:.2f}|{`name str`:>8}" ; f"{`name S`!r}={`name N`:+08.3e}"
    f"{`name int`:05d} {`name int`:#x}" ; f"{`name N`:,} {`name str`:*^9.3}" ; f"{`name N`:g}"
    f"{`name float`:{`name int` % 9}.{`name int` % 4}f}" ; format(`N`, ".1%") ; format(`S`)
    "%s-%d" % (`S`, `N`) ; "%6.2f%%" % `N` ; "%-5s|%r" % (`str`, `S`) ; "%04x" % `int`
    "{} {}".format(`S`, `N`) ; "{1:>4}{0!r}{n:.3g}".format(`S`, `str`, n=`N`)
str, weight 0.2
    chr(`int`) ; `str`[`int`] ; str(`list[S]`) ; repr(`tuple[S,N]`) ; repr(`bytes`)
bytes, weight 2
    `str`.encode() ; bytes([`int` % 256, 65]) ; bytes(`int` % 4) ; bytes(`str`, "utf-8")
Q, weight 4
    `Q` + `Q` ; `Q` * (`int` % 3) ; `Q`[1:] ; `Q`[:-1] ; `Q`[::-1] ; `Q`[`int`:] ; `Q`[:`int`]
    `Q`[`int` % 4:`int`] ; `Q`[::2] ; `Q`[`int`:`int`:`int` % 5 - 2 or 3] ; `Q`[`optional[int]`:]
list[X], weight 5
    `X`.split() ; `X`.split(`separator X`) ; `X`.split(None, 1) ; `X`.rsplit(`separator X`, 1)
    `X`.splitlines() ; `X`.split(`separator X`, `int` % 3)
list[T], weight 3
    [`T`, `T`] ; [`T`] * (`int` % 4) ; list(`iter[T]`) ; [*`iter[T]`, `T`] ; `list[T]`.copy()
list[T], temp v U, weight 4
    [`inner T` for @v in `iter[U]`] ; [`inner T` for @v in `iter[U]` if `inner bool`]
list[T], temp v U, temp i int
    [`inner T` for @i, @v in enumerate(`iter[U]`)]
    [`inner T` for @v in `iter[U]` for @i in (0, 2)]
list[T], temp v T
    sorted(`iter[T]`, key=lambda @v: `inner O`) ; [@v for @v in `iter[T]` if `inner U`]
    sorted(`iter[T]`, key=lambda @v: `inner O`, reverse=`bool`)
list[O], weight 2
    sorted(`iter[O]`) ; sorted(`iter[O]`, reverse=True)
list[tuple[O,T]]
    sorted(`iter[tuple[O,T]]`, key=operator.itemgetter(0))
seq[T], weight 4
    tuple(`iter[T]`) ; (*`iter[T]`, `T`) ; `seq[T]` + (`T`,)
iter[T], weight 8
    `list[T]` ; `list[T]` ; `seq[T]` ; reversed(`list[T]`) ; iter(`seq[T]`) ; `dict[K,T]`.values()
iter[T], temp v U, weight 4
    (`inner T` for @v in `iter[U]`) ; (`inner T` for @v in `iter[U]` if `inner bool`)
    map(lambda @v: `inner T`, `iter[U]`)
iter[T], temp v T
    filter(lambda @v: `inner bool`, `iter[T]`) ; filter(None, `iter[T]`)
iter[K], weight 2
    `set[K]` ; `dict[K,T]` ; `dict[K,T]`.keys() ; frozenset(`iter[K]`)
iter[int], weight 6
    range(`int` % 6) ; range(`int` % 4, 6) ; range(7, `int` % 5, -2) ; `bytes` ; map(len, `iter[Q]`)
    count_down(`int` % 5) ; reversed(range(`int` % 5)) ; map(int, COUNTS)
iter[float], weight 0.5
    map(float, `iter[int]`) ; map(abs, `iter[float]`) ; map(float, MATRIX[`int` % 2]) ; VECTOR
iter[str], weight 4
    `str` ; `str`.split() ; map(str, `iter[N]`) ; map(str.upper, `iter[str]`) ; reversed(`str`)
iter[tuple[T,U]], weight 5
    zip(`iter[T]`, `list[U]`) ; zip(`seq[T]`, `iter[U]`)
iter[tuple[int,T]], weight 4
    enumerate(`iter[T]`) ; enumerate(`iter[T]`, `int`)
iter[tuple[K,T]], weight 4
    `dict[K,T]`.items()
tuple[T,U], weight 6
    (`T`, `U`) ; (`T`, `U`) ; (`T`, `U`) ; `tuple[U,T]`[::-1]
tuple[N,N], weight 2
    divmod(`N`, `N` or 4)
set[K], weight 5
    {`K`, `K`, `K`} ; set(`iter[K]`) ; `set[K]` | `set[K]` ; `set[K]` & `set[K]` ; `set[K]`.copy()
    `set[K]` - `set[K]` ; `set[K]` ^ `set[K]` ; `set[K]`.union(`list[K]`) ; set(`iter[K]`)
    `set[K]`.intersection(`list[K]`) ; `set[K]`.difference(`seq[K]`)
set[K], temp v T, weight 2
    {`inner K` for @v in `iter[T]`}
dict[K,T], weight 4
    {`K`: `T`, `K`: `T`} ; dict(`iter[tuple[K,T]]`) ; `dict[K,T]` | `dict[K,T]` ; `dict[K,T]`.copy()
    {**`dict[K,T]`, `K`: `T`} ; dict.fromkeys(`iter[K]`, `T`)
dict[K,T], temp v U, weight 3
    {`inner K`: `inner T` for @v in `iter[U]`}
optional[T], weight 6
    `T` if `bool` else None ; `dict[K,T]`.get(`K`) ; next(iter(`iter[T]`), None) ; `T` or None
Point, weight 6
    Point(`float`, `float`) ; Point(`float`, tag=`int`, y=`float`) ; `Point`._replace(x=`float`)
    Point(*`tuple[float,float]`, `int`)
Box, weight 6
    Box(`int`) ; Box(`int`, `float`, `str`) ; Box(label=`str`, count=`int`) ; `Box`.scaled(`int`)
Record, weight 6
    {"id": `int`, "name": `str`, "score": `float`} ; dict(id=`int`, name=`str`, score=`float`)
    {**`Record`, "score": `float`}
O
    min(`O`, `O`) ; max(`O`, `O`, `O`) ; max(`iter[O]`, default=`O`) ; min([`O`, *`iter[O]`])
T, weight 2
    `T` if `bool` else `T` ; `T` if `U` else `T` ; `T` or `T` ; `T` and `T` ; `optional[T]` or `T`
T
    `tuple[T,U]`[0] ; `tuple[U,T]`[-1] ; (`list[T]` or [`T`])[-1] ; `dict[K,T]`.get(`K`, `T`)
    next(iter(`iter[T]`), `T`) ; (`T`, `T`)[`bool`] ; operator.itemgetter(1)(`tuple[U,T]`)
T, temp v T, weight 0.3
    max(`iter[T]`, key=lambda @v: `inner O`, default=`T`) ; min(`T`, `T`, key=lambda @v: `inner O`)
T, temp v U, weight 0.2
    (lambda @v: `inner T`)(`U`)
T, weight 0.2
    `list[T]`[0] ; `seq[T]`[-1] ; `list[T]`[`int` % 3] ; `dict[K,T]`[`K`] ; next(iter(`list[T]`))
T, any f function[U,T], weight 6
    @f(`U`)
T, any f options[U,S,T], weight 6
    @f(`U`) ; @f(`U`, `S`) ; @f(`U`, option=`S`) ; @f(*(`U`, `S`))
    functools.partial(@f, option=`S`)(`U`)
T, any v list[T], weight 2
    @v[`int` % len(@v)] if @v else `T`
T, any v seq[T], weight 2
    @v[-1] if len(@v) > 0 else `T`
T, any v optional[T], weight 3
    `T` if @v is None else @v
T, any v dict[K,T], any k K, weight 3
    @v[@k] if @k in @v else `T`
"""
