"""Terms that grow for ever where the data are missing, with nothing to cancel them.

Scale each level of such a term by its own power of t. If no observed entry grows, some keep their
values and the others vanish as t does. The limit model is the term on the entries that remain.
Nothing cancels, so a finite model whose vanishing entries are below rounding is that limit model.
"""
