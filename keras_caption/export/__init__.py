"""Pixels-to-caption models that run without this package. Start at `exporting.export`.

Each format is a file that is named in `exporting.FORMATS` and defines:

    BATCH_SIZE                how many images the written model takes at once; None for any number
    write(graph, path, int8)  converts a `CaptionGraph`
    load(path)                a `Runner` of what was written
"""
