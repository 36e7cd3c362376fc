"""The Lark grammars and the prelude; installed as `algebra_dsl.grammars`."""
