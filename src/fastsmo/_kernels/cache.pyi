class RowCache:
    n_bytes: int

class Budget:
    nominal: int
    lasts: bool
    def __init__(self, nominal: int, spare: int, cache: RowCache, lasts: bool) -> None: ...
