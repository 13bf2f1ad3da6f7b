from collections.abc import Callable
from typing import Any

import pyarrow as pa

__version__: str

class Client:
    def __init__(self, arguments: dict[str, Any]) -> None: ...
    def abandon(self) -> None: ...

class Token:
    def cancel(self) -> None: ...

def run(
    name: str, client: Client, arguments: dict[str, Any], listener: Callable[[str], str], token: Token
) -> tuple[str, list[pa.RecordBatch]]: ...
def set_program(library: str) -> None: ...
