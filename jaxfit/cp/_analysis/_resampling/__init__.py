"""Bootstrap and jackknife: the draws, their refits, and the spread of what those find."""
