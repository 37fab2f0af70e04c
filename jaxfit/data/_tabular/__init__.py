"""Readers for cells in rows and columns: text, workbooks and data frames."""
