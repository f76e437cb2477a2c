available: tuple[str, ...]
level: str
