model Strands of TemperleyLieb(5, 5/2) { algebra matrices(dim=5) }

# Over the reals, the smallest gamma matrices of this signature have 8 rows.
model Gamma of Clifford(1, 3) { algebra matrices(dim=8) }
model Dirac of Clifford(1, 3) { algebra representation(dim=4, complex=true) }

theory Frobenius extends Monoidal {
  op unit() -> Hom[0, 1]
  op merge() -> Hom[2, 1]
  op counit() -> Hom[1, 0]
  op split() -> Hom[1, 2]
  law unital:       unit ⊗ wire >> merge = wire = wire ⊗ unit >> merge
  law counital:     split >> counit ⊗ wire = wire = split >> wire ⊗ counit
  law associates:   merge ⊗ wire >> merge = wire ⊗ merge >> merge
  law coassociates: split >> split ⊗ wire = split >> wire ⊗ split
  law frobenius:    wire ⊗ split >> merge ⊗ wire = merge >> split = split ⊗ wire >> wire ⊗ merge
}

model Pants of Frobenius { algebra tensors(dim=3) }
