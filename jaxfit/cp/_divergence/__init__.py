"""Terms that grow for ever: their chart, their limit, and the verdict."""
