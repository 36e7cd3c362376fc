# Braids on three strands: a crosses the left two, and b the right two.
group Braids {
  generators a, b
  law braid: a b a = b a b
}
