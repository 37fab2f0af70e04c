"""Tables about the levels of a mode: reading them, joining them, and making modes of them."""
