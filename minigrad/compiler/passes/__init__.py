"""From a tape's operations to the steps of a program. No pass changes a bit of any result.

A recorded call goes through `epilogues`, `simplifying`, `inlining`, `grouping` and `streams`.
Deferred work begins with `chains`, and has no `epilogues` or `streams`. They may import
`compiler.tape` and the layers below the compiler.
"""
