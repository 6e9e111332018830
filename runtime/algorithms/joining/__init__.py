"""Join algorithms: routing rows to ranks, and joining them there within the memory budget.

`spec` says what matches and what is emitted. `routing`, `hot_keys` and `ranges` choose each row's
ranks from `side_statistics`. `local` and `sort_merge` join one rank's rows, using `probing` and
`indexes`.
"""
