"""From a tape's operations to the steps of a program. No pass changes a bit of any result.

A recorded call goes through `epilogues`, `signs`, `simplifying`, `inlining`, `grouping` and
`streams`. Deferred work begins with `chains`, and skips the first two and the last. They may
import `compiler.tape` and the layers below the compiler.
"""
