"""Fields that operators fill in, for the commands about people, clips and corrections."""

from typing import Annotated

from pydantic import AfterValidator, StringConstraints

LONGEST_KEY = 200


def _check_key(key: str) -> str:
    if not (key.strip() and key.isprintable() and len(key) <= LONGEST_KEY):
        raise ValueError(f"bad key: use 1 to {LONGEST_KEY} printable characters")
    return key


Key = Annotated[str, AfterValidator(_check_key)]
Id = Annotated[str, StringConstraints(min_length=1, max_length=200)]
Name = Annotated[str, StringConstraints(max_length=500)]
Tag = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]
Remark = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
