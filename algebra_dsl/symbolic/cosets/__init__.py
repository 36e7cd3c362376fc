"""Coset enumeration, and what subgroups of finite index prove."""
