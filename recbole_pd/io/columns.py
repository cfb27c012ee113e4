"""Finding columns by their usual names."""

import re
from collections.abc import Callable, Mapping, Sequence

from recbole_pd.errors import InputError

type Chooser = Callable[[list[str]], dict[str, int]]
"""Given a header, says which column serves which role, or raises `InputError`."""

USUAL_NAMES = {
    "user": "userid user uid customerid customer visitorid visitor clientid memberid reviewerid accountid username",
    "item": "itemid item iid productid product movieid movie articleid article sku asin bookid trackid songid videoid",
    "time": "timestamp time datetime ts date eventtime eventtimestamp eventdate createdat created unixtime "
    "unixreviewtime timestampms",
    "label": "label clicked click isclick isclicked hasclicked wasclicked",
    "quantity": "quantity qty",
    "market": "",
    "event": "event eventtype eventname action actiontype activity activitytype behavior behaviortype behaviour "
    "behaviourtype interaction interactiontype type",
    "rating": "rating ratings stars overall",
    "popularity": "popularity pop count weight z",
    "rank": "rank position slot",
    "score": "score",
}
MOST_LISTED = 40


def untyped_name(name: str) -> str:
    """A name without an atomic file's type, as in `user_id:token`."""
    return re.sub(r":(token|float)(_seq)?$", "", name)


def plain_name(name: str) -> str:
    """A name without case, spacing or an atomic file's type."""
    return re.sub(r"[\W_]+", "", untyped_name(name)).casefold()


def usual_columns(header: list[str], role: str) -> list[int]:
    """The positions of the columns with a usual name for `role`. An object stands for the fields inside it."""
    usual = USUAL_NAMES[role].split()
    found = [n for n, name in enumerate(header) if plain_name(name) in usual]
    objects = {header[n] for n in found}
    return [n for n in found if header[n].rpartition(".")[0] not in objects]


def get_name_if_present(header: list[str], name: str | None) -> str | None:
    """Return `name` if `header` has such a column, or else None, which makes `find_column` look for a usual name."""
    return name if name and plain_name(name) in map(plain_name, header) else None


def find_column(header: list[str], role: str, named: str | None = None, has_option: bool = True) -> int | None:
    """The position of the column called `named`, or else of the only one with a usual name. "" asks for none."""
    if named == "":
        return None
    if named is None:
        found = usual_columns(header, role)
    else:
        exact = [n for n, name in enumerate(header) if name == named]
        found = exact or [n for n, name in enumerate(header) if plain_name(name) == plain_name(named)]
        if not found:
            raise InputError(f"there is no column {named!r} for --{role}. {list_columns(header)}")
    if len(found) > 1:
        names = [header[n] for n in found]
        fix = f"Name one with --{role}." if has_option and len(set(names)) > 1 else "Rename all but one."
        raise InputError(f"{' and '.join(map(repr, names))} could each be the {role}. {fix}")
    return found[0] if found else None


def require_columns(header: list[str], named: Mapping[str, str | None], has_options: bool = True) -> dict[str, int]:
    """Each role's position. `has_options` says whether the user can name columns, or must rename them."""
    found = {role: find_column(header, role, name, has_options) for role, name in named.items()}
    if missing := [role for role, position in found.items() if position is None]:
        if has_options:
            flags = " and ".join(f"--{role}" for role in missing)
            fix = f"Name the right ones with {flags}. If there is no header, give one with --columns user,item,time."
        else:
            fix = f"Add a header that names {' and '.join(missing)}."
        raise InputError(f"found no {' or '.join(missing)} column. {list_columns(header)} {fix}")
    return {role: position for role, position in found.items() if position is not None}


def list_columns(header: list[str]) -> str:
    return f"The columns are {listed([repr(name) for name in header])}."


def listed(words: Sequence[str]) -> str:
    """The words with commas between, cut short if they are many."""
    more = f" and {len(words) - MOST_LISTED:,} more" if len(words) > MOST_LISTED else ""
    return ", ".join(words[:MOST_LISTED]) + more
