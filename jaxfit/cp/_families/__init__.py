"""Each kind of data with its model. `_study.py` is what they share, and `_table.py` lists them."""
