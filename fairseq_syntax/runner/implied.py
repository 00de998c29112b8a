"""The value that a setting has where a step's key does not mention it.

These are part of the stored format, and are not the defaults: an entry never changes. So a changed default
changes the key. A new setting is entered at the value that does nothing, and leaves finished steps current.
"""

IMPLIED: dict[str, object] = {
    "average": [1, 5],
    "beam": 5,
    "check": False,
    "columns": (1, 2),
    "extra": {},
    "force": False,
    "format": "conll",
    "fraction": 1,
    "hold_out": {},
    "lenpen": [1.0],
    "links": [],
    "lowercase": False,
    "max_words": 250,
    "mend_loops": False,
    "metric": "sacrebleu",
    "references_per_segment": 1,
    "scheme": "ud",
    "segments": False,
    "skip_bad_trees": False,
    "stops": 1,
    "test": [],
    "tests": {},
    "train": [],
    "valid": [],
}
