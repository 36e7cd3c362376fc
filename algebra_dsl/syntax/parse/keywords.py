"""The keywords of the language, for hints, highlighting and completion."""

KINDS = ("theory", "group", "monoid", "semigroup", "lie", "ring")
STATEMENT_KEYWORDS = (*KINDS, "use", "let", "model")
BLOCK_KEYWORDS = ("generators", "action", "sort", "op", "law", "require")
MODEL_KEYWORDS = (
    *("algebra", "invariant", "readout", "task", "train"),
    *("exact", "regularize", "check"),
)
INNER_KEYWORDS = ("extends", "of", "as", "else", "for", "in", "if", "and", "with", "when")
