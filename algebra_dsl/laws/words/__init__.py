"""The claim that a function of words gives equal words equal outputs."""
