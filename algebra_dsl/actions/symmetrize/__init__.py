"""Make any module exactly invariant or equivariant."""
