"""Dimensional analysis of a traced computation: which power of c does each value carry?

`graph` flattens a jaxpr, `facts` finds what is constant or unused in it, `literals` traces its
constants back to hyperparameters, `rules` states the equations, `linear` solves them and
`blame` puts those that fail into words.
"""
