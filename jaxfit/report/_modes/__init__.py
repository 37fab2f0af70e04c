"""The ways to draw numbers along one mode. `_drawing` is the seam, and `_choose` picks one."""
