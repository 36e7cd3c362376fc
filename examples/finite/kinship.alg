# Relatives compose: a father's sister is an aunt. Nothing is said of which products are equal.
semigroup Kin {
  generators father, mother, son, daughter, brother, sister, husband, wife,
    grandfather, grandmother, grandson, granddaughter, uncle, aunt
}

model Relative of Kin {
  algebra table(size=32)
  task classification
}
