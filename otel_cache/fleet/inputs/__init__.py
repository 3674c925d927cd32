"""Reads stores back into calls.

`files`, `parquet` and `jaeger` cut an input into JSON texts. `reader` turns texts into calls: it has
`documents` find the spans, `selection` keep those that are asked for, and `records` rebuild each call.

`logs` takes the inputs that hold whole requests: `har` and `bedrock` read them, and `settling` makes
calls of them. Only `parquet` needs DuckDB.
"""
