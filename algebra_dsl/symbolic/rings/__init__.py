"""Rings given by generators and relations: Gröbner bases, dimensions and traces."""
